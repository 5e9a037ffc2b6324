"""Spark ML stages, and how training and scoring spread over a cluster.

The three estimators are at this level, since Spark names their modules in the files that it saves.
Everything here uses the DataFrame API alone, so it runs the same on classic Spark and on Spark Connect.
"""
