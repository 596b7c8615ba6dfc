"""Records a PyTorch function as a graph of the engine's primitives.

recorder.py follows the function through PyTorch's dispatcher. The other modules say what each ATen
op is in terms of graph.py, and PyTorch's own decompositions reach the ops that they leave out.
"""
