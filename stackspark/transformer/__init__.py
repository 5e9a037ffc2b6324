"""A pretrained transformer that describes reviews. No Spark.

PyTorch and transformers come with the extra `deep`, so they are imported only once a review is read.
"""
