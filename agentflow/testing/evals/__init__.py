"""Playing cases on the real engine, with nothing real but the model."""
