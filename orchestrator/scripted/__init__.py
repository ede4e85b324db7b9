"""A scripted Messages server on loopback, for the demo and the tests alone."""

from orchestrator.scripted.script import Fault, Reply, Request, Script, call
from orchestrator.scripted.server import ScriptedServer

__all__ = ["Fault", "Reply", "Request", "Script", "ScriptedServer", "call"]
