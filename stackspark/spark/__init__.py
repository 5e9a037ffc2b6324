"""Spark ML stages, and how training and scoring spread over a cluster.

Everything here uses the DataFrame API alone, so it runs the same on classic Spark and on Spark Connect.
"""
