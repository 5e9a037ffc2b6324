# Print the terms that tm keeps of a file's lines: one line of terms for each sparsity given.
suppressPackageStartupMessages(library(tm))

arguments <- commandArgs(trailingOnly = TRUE)
counts <- DocumentTermMatrix(VCorpus(VectorSource(readLines(arguments[1]))))
for (sparsity in as.numeric(arguments[-1])) cat(Terms(removeSparseTerms(counts, sparsity)), "\n")
