# Fit R's learners, at their defaults, in each folder given. Reads train.csv and test.csv; writes R's answers.
suppressPackageStartupMessages(library(partykit))

for (folder in commandArgs(trailingOnly = TRUE)) {
  train <- read.csv(file.path(folder, "train.csv"), colClasses = "numeric")
  test <- read.csv(file.path(folder, "test.csv"), colClasses = "numeric")
  train$y <- factor(train$y)
  x <- train[names(test)]
  save <- function(name, value) write.csv(value, file.path(folder, paste0(name, ".csv")), row.names = FALSE)

  save("lda", predict(MASS::lda(x, train$y), test)$posterior)
  save("nb", predict(e1071::naiveBayes(x, train$y), test, type = "raw"))
  save("knn", class::knn(x, test, train$y, k = 31))
  save("svm", predict(e1071::svm(x, train$y), test))
  save("rpart", predict(rpart::rpart(y ~ ., train, xval = 0), test, type = "class"))

  tree <- ctree(y ~ ., train)
  describe <- function(node) {
    split <- split_node(node)
    if (is.null(split)) return(data.frame(feature = -1, threshold = 0))
    data.frame(feature = match(names(tree$data)[split$varid], names(x)) - 1, threshold = split$breaks)
  }
  save("ctree", do.call(rbind, nodeapply(tree, nodeids(tree), describe)))
}
