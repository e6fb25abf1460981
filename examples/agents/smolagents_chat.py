"""smolagents: python smolagents_chat.py [MACHINE]. Needs smolagents, and a wheel set named science.

playpen wheels add --name science pandas matplotlib
"""

from smolagents import ChatMessage, CodeAgent, Model

import script
from playpen.smolagents import Executor

SALES = "month,sales\nJan,3\nFeb,7\nMar,5\n"
STEPS = [
    "import io, pandas\ntable = pandas.read_csv(io.StringIO(sales_csv))\ntable.shape",
    "table.plot.bar(x='month', y='sale')",
    "chart = table.plot.bar(x='month', y='sales').figure\nchart.savefig('plot.png')",
    "final_answer(f'The best month was {table.month[table.sales.idxmax()]}.')",
]


class ScriptedModel(Model):
    def generate(self, messages, **_):
        return ChatMessage(role="assistant", content=f"<code>\n{STEPS.pop(0)}\n</code>")


executor = Executor(**script.WHERE, wheels="science", work_dir="playpen-out/chat")
with CodeAgent([], ScriptedModel(), executor=executor) as agent:
    print(agent.run("Plot the sales.", additional_args={"sales_csv": SALES}))
