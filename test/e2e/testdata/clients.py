"""Asks the server at $URL with $KEY, in the way that the argument names. Each way prints "ok"."""

import os
import sys
import urllib.request

url, key = os.environ["URL"], os.environ["KEY"]
headers = {"Authorization": f"Bearer {key}"}

if sys.argv[1] == "urllib":
    print(urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode(), end="")
elif sys.argv[1] == "requests":
    import requests

    print(requests.get(url, auth=("me", key)).text, end="")
elif sys.argv[1] == "httpx":
    import httpx

    print(httpx.get(url, headers=headers).text, end="")
elif sys.argv[1] == "openai":
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=60)
    for chunk in client.chat.completions.create(model="any", messages=[], stream=True):
        print(chunk.choices[0].delta.content, end="")
        urllib.request.urlopen(f"{url}/heard").close()
    print()
