"""What `audit` is told of runs and effects: their sentences, copies, searches and exports."""
