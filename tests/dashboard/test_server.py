import socket
import subprocess
import sys
from unittest import mock

from agentbridge.dashboard.server import CONNECTIONS, Dashboard
from agentbridge.errors import BridgeError
from tests.dashboard.visitor import DashboardCase


def is_hung_up(connection):
    try:
        return not connection.sock.recv(1)
    except ConnectionError:
        return True


class ServerTests(DashboardCase):
    async def pc_with_a_taken_port(self):
        taken = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(taken.close)
        port = taken.getsockname()[1]
        return await self.pc("desk", {"dashboardPort": port}), port

    async def test_a_taken_default_port_gives_way_to_any(self):
        desk, port = await self.pc_with_a_taken_port()
        with mock.patch("agentbridge.dashboard.server.DEFAULT_DASHBOARD_PORT", port):
            visitor = self.visit(desk)
        self.assertNotEqual(visitor.port, port)
        self.assertEqual((await visitor.get("/api/status"))["problems"], [])

    async def test_a_taken_port_that_was_chosen_is_an_error(self):
        desk, port = await self.pc_with_a_taken_port()
        dashboard = Dashboard(desk.broker)
        self.assertRegex(str(self.assertRaises(BridgeError, dashboard.start)), f"port {port}: .* Change dashboardPort")
        await dashboard.stop()

    async def test_stopping_closes_open_connections(self):
        connection = self.visit(await self.pc("desk")).connect()
        self.addCleanup(connection.close)
        connection.request("GET", "/")
        await self.runtime.in_thread(lambda: connection.getresponse().read())
        self.assertEqual(connection.sock.getpeername()[0], "127.0.0.1")
        await self.dashboard.stop()
        self.assertTrue(is_hung_up(connection))

    async def test_idle_connections_make_way(self):
        visitor = self.visit(await self.pc("desk"))
        idle = [visitor.connect() for _ in range(CONNECTIONS)]
        for connection in idle:
            self.addCleanup(connection.close)
            await self.runtime.in_thread(connection.connect)
        self.assertTrue((await visitor.get("/api/status"))["running"])
        self.assertTrue(await self.runtime.in_thread(is_hung_up, idle[0]))

    def test_a_broker_without_visitors_does_not_load_the_web_stack(self):
        script = "import sys, agentbridge.service; print({'klein', 'twisted.web'} & set(sys.modules))"
        self.assertEqual(subprocess.check_output([sys.executable, "-c", script], text=True).strip(), "set()")
