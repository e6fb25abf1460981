"""A scripted model for the examples of Deep Agents."""

from uuid import uuid4

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


def says(*replies):
    """Returns a model that gives these replies in turn."""
    return ScriptedModel(messages=iter(replies))


def call(tool, **arguments):
    """Returns a reply that calls a tool."""
    return AIMessage("", tool_calls=[{"name": tool, "args": arguments, "id": uuid4().hex}])
