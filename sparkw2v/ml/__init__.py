"""The pyspark.ml Estimator and Model. Saved pipelines store these modules' names."""
