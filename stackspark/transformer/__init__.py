"""A pretrained transformer that reads the reviews that the stack is least sure of. No Spark.

PyTorch and transformers come with the extra `deep`. Only `reader.py` imports them, and it is imported only
when a transformer is fetched or reads a review.
"""

# The names of a transformer's outputs for a review. Only a classifier has logits.
STATES, LOGITS = "states", "logits"
