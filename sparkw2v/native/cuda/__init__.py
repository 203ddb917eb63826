"""Training on an NVIDIA card. Nothing of NVIDIA's is imported until a card is asked for."""
