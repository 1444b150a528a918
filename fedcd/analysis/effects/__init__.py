"""The coordinator's half of `fedcd effect`. plan.py runs the other modules in turn."""
