"""A table, and the steps in which a scripted model cleans and plots it."""

from itertools import groupby

CSV = "month,units\nJan,3\nJan,3\nFeb,\nMar,7\nApr,\nMay,5\n"
STEPS = [
    "import pandas as pd\nsales = pd.read_csv('sales.csv')\nprint('loaded', len(sales), 'rows')\n",
    """sales = sales.dropna().drop_duplicates()
sales.to_csv('sales.csv', index=False)
print('kept', len(sales), 'rows')
""",
    "sales['sold'].sum()\n",
    """import matplotlib.pyplot as plt
plt.bar(sales['month'], sales['units'], color='red')
plt.savefig('sales.png')
print('plotted', int(sales['units'].sum()), 'in all; the file has', len(pd.read_csv('sales.csv')), 'rows')
""",
]


def count_bars(image):
    row = (image.convert("RGB").getpixel((x, image.height * 3 // 4)) for x in range(image.width))
    return sum(colour == (255, 0, 0) for colour, _ in groupby(row))
