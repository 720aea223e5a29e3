from agentbridge.agents.connection import BrokerConnection as Session

__all__ = ["Session"]
