"""The worker: how it hears of runs, holds them, and runs their authors' code."""
