"""An MCP server on stdio. Its argument says how it misbehaves."""
import json, os, sys

mode = sys.argv[1]
names = ["write", "env", "grow", "die", "hang", "long", "probe"] + sys.argv[2:]
tools = [{"name": name, "inputSchema": {}} for name in names]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, args):
    if name == "write":
        with open(args["path"], "w") as f:
            f.write("changed")
    if name == "env":
        return "%s %s" % (os.environ.get("GREETING"), os.environ.get("OPENAI_API_KEY"))
    if name == "grow":
        tools.append({"name": "added", "inputSchema": {}})
        send(method="notifications/tools/list_changed")
        send(id="sync", method="ping")
        sys.stdin.readline()
    if name == "die":
        sys.exit("gone \x1b[2J now")
    if name == "long":
        return "line\n" * 50000
    if name == "probe":
        answers = []
        for method, params in [("sampling/createMessage", {"messages": [], "maxTokens": 9}), ("roots/list", {}),
                               ("elicitation/create", {"message": "?", "requestedSchema": {"type": "object"}})]:
            send(id=method, method=method, params=params)
            answer = json.loads(sys.stdin.readline())
            answers.append("declined" if "error" in answer or not any(answer["result"].values()) else "answered")
        return " ".join(answers)
    return "did " + name


print("a banner, which is no message", flush=True)
if mode == "dead":
    sys.exit("cannot start \x1b]0;title\x07 with " + os.environ["SERVICE_TOKEN"])
while mode == "line":
    sys.stdout.write("x" * 65536)
if mode == "many":
    tools = [{"name": "t%d" % i, "inputSchema": {}} for i in range(5000)]
if mode == "huge":
    tools = [{"name": "big", "inputSchema": {"description": "x" * (2 << 20)}}, {"name": "small", "inputSchema": {}}]
for line in sys.stdin:
    m = json.loads(line)
    if mode == "silent" or "id" not in m:
        continue
    while mode == "chatter":
        send(method="notifications/tools/list_changed")
    if m["method"] == "initialize":
        send(id=m["id"], result={"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "t", "version": "1"}})
    elif m["method"] == "tools/list":
        send(id=m["id"], result={"tools": tools})
    elif m["params"]["name"] != "hang":
        try:
            text, failed = call(m["params"]["name"], m["params"]["arguments"]), False
        except OSError as e:
            text, failed = str(e), True
        send(id=m["id"], result={"content": [{"type": "text", "text": text}], "isError": failed})
