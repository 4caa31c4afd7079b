"""The researcher's commands: audit, plan, sweep and reproduce."""
