"""Ranking with QMWF-LM: the answers to a question, and the hypotheses of an N-best list."""
