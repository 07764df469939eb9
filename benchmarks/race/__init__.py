"""The same work on agentflow, DBOS and LangGraph, in turn, on one PostgreSQL."""
