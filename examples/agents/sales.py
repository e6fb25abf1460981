"""What the scripted model does with a table: it looks at it, misnames a column, and then gets its plot."""

CSV = b"month,units\nJan,3\nFeb,7\nMar,5\n"
TASK = "Plot sales.csv as sales.png."

LOOK = "python3 -c \"import pandas; print(pandas.read_csv('sales.csv').shape)\""
PROGRAM = """import pandas

table = pandas.read_csv("sales.csv")
table.plot.bar(x="month", y="sold").figure.savefig("sales.png")
print("drew", len(table), "bars")
"""
RUN = "python3 plot.py"
MISTAKE, CORRECTION = 'y="sold"', 'y="units"'
ANSWER = "The plot is in sales.png."
