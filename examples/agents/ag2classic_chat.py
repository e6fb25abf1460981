"""AutoGen 0.2 and AG2 Classic: python ag2classic_chat.py [MACHINE]. Needs autogen."""

from types import SimpleNamespace

from autogen import AssistantAgent, UserProxyAgent

import script
from playpen.ag2classic import Executor


class ScriptedClient:
    def __init__(self, config):
        self.replies = iter(script.REPLIES)

    def create(self, params):
        message = SimpleNamespace(content=next(self.replies), function_call=None, tool_calls=None)
        return SimpleNamespace(model="scripted", choices=[SimpleNamespace(message=message)])

    def message_retrieval(self, response):
        return [choice.message.content for choice in response.choices]

    def cost(self, response):
        return 0

    @staticmethod
    def get_usage(response):
        return {}


model = {"model": "scripted", "model_client_cls": "ScriptedClient"}
coder = AssistantAgent("coder", llm_config={"config_list": [model], "cache_seed": None})
coder.register_model_client(ScriptedClient)
runner = UserProxyAgent(
    "runner",
    human_input_mode="NEVER",
    code_execution_config={"executor": Executor(**script.WHERE, work_dir="playpen-out/chat")},
)
runner.initiate_chat(coder, message=script.TASK)
