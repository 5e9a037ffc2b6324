# The paper's procedure in R, with the settings of preset `paper`, except that nothing is lemmatised.
# Usage: Rscript benchmark_paper.R REVIEWS.csv SIZE SEEDS CORES, where the file has columns text and label.
suppressPackageStartupMessages(library(tm))

arguments <- commandArgs(trailingOnly = TRUE)
reviews <- read.csv(arguments[1], encoding = "UTF-8")
size <- as.integer(arguments[2])

learners <- list(
  knn = function(train, test) class::knn(train[-1], test[-1], train$y, k = min(31, floor(sqrt(nrow(train))))),
  rpart = function(train, test) predict(rpart::rpart(y ~ ., train, xval = 0), test, type = "class"),
  nb = function(train, test) predict(e1071::naiveBayes(train[-1], train$y), test[-1]),
  lda = function(train, test) predict(MASS::lda(train[-1], train$y), test[-1])$class,
  nnet = function(train, test) {
    predict(nnet::nnet(y ~ ., train, size = 5, MaxNWts = 1e5, trace = FALSE), test, type = "class")
  },
  svm = function(train, test) predict(e1071::svm(train[-1], train$y), test[-1]),
  ctree = function(train, test) predict(partykit::ctree(y ~ ., train), test)
)

# One column of class numbers for each learner, after the true class.
answers <- function(train, test) {
  number <- function(learner) match(as.character(learner(train, test)), levels(train$y))
  data.frame(y = test$y, lapply(learners, number))
}
accuracies <- function(answered) colMeans(answered[-1] == as.integer(answered$y))
first_share <- function(rows) seq_len(round(0.7 * rows))

term_counts <- function(texts) {
  corpus <- VCorpus(VectorSource(tolower(gsub("<[^>]*>", " ", texts))))
  corpus <- tm_map(corpus, removeWords, stopwords("english"))
  for (step in list(removePunctuation, removeNumbers, stemDocument)) corpus <- tm_map(corpus, step)
  unname(as.matrix(removeSparseTerms(DocumentTermMatrix(corpus), 0.97)))
}

run <- function(seed) {
  set.seed(seed)
  by_class <- split(seq_len(nrow(reviews)), reviews$label)
  drawn <- reviews[sample(unlist(lapply(by_class, sample, size %/% length(by_class)))), ]
  rows <- data.frame(y = factor(drawn$label), term_counts(drawn$text))
  base <- first_share(nrow(rows))
  meta_data <- answers(rows[base, ], rows[-base, ])
  taught <- meta_data[first_share(nrow(meta_data)), ]
  test <- meta_data[-first_share(nrow(meta_data)), ]
  stacks <- accuracies(answers(taught, test))
  part <- seq_len(nrow(taught)) %% 3
  validated <- do.call(rbind, lapply(0:2, function(it) answers(taught[part != it, ], taught[part == it, ])))
  c(
    terms = ncol(rows) - 1, accuracies(test),
    stack_on_test = max(stacks), stack_without = unname(stacks[which.max(accuracies(validated))])
  )
}

runs <- parallel::mclapply(seq_len(as.integer(arguments[3])), run, mc.cores = as.integer(arguments[4]))
print(round(colMeans(do.call(rbind, runs)), 3))
