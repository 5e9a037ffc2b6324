"""The paper's experiment: its samples, its procedure, its claims and its open questions."""
