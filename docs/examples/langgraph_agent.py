"""A LangGraph agent that sends one email. A script stands in for the model, so it needs no API key."""

from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from sendlatch.integrations.langgraph import resume_forever, send_email_tool


def model(state):
    arguments = {"to": ["team@acme.example"], "subject": "From LangGraph", "body": "All green."}
    return {"messages": [AIMessage("", tool_calls=[{"name": "send_email", "args": arguments, "id": "call_1"}])]}


tools = ToolNode([send_email_tool(sender="Bot <bot@acme.example>", task="weekly-summary")])
builder = StateGraph(MessagesState).add_sequence([("model", model), ("tools", tools)]).add_edge(START, "model")
graph = builder.compile(InMemorySaver())

result = graph.invoke({"messages": ["Tell the team."]}, {"configurable": {"thread_id": "example"}})
if "__interrupt__" in result:
    print("Waiting for a reviewer:", result["__interrupt__"][0].value, flush=True)
    _, result = next(resume_forever(graph))
print(result["messages"][-1].content)
