"""The paper's figures and open questions, measured on the real engine."""
