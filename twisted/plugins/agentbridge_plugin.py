from twisted.application.service import ServiceMaker

agentbridge = ServiceMaker(
    "agent-bridge",
    "agentbridge.service",
    "Carry messages and files between coding agents on paired PCs.",
    "agentbridge",
)
