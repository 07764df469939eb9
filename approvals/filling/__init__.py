"""Forms made from a JSON Schema: a call's editable arguments, or the answer to a question."""
