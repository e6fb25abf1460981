"""Microsoft AutoGen: python autogen_chat.py [MACHINE]. Needs autogen-agentchat and autogen-ext."""

import asyncio

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_agentchat.ui import Console
from autogen_ext.models.replay import ReplayChatCompletionClient

import script
from playpen.autogen import Executor


async def main():
    async with Executor(**script.WHERE, work_dir="playpen-out/chat") as executor:
        coder = AssistantAgent("coder", model_client=ReplayChatCompletionClient(script.REPLIES))
        runner = CodeExecutorAgent("runner", code_executor=executor)
        team = RoundRobinGroupChat([coder, runner], termination_condition=TextMentionTermination("TERMINATE"))
        await Console(team.run_stream(task=script.TASK))


asyncio.run(main())
