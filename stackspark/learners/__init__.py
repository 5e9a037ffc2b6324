"""One file a learner: its fit, its arrays and its scorer. No Spark.

scikit-learn and SciPy are imported inside the fits, because scoring must work without them.
"""
