"""Checks a kernel against a PyTorch function of the user's own.

example.py finds the tensors in the user's call, recording.py turns the reference into graphs,
kernel.py calls the kernel and its gradients, and session.py joins them to the engine.
"""
