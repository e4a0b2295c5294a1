# Writes glmnet_values.json: elastic-net paths on survival's pbcseq, as start-stop rows.
#   Rscript glmnet_values.R
suppressMessages({library(survival); library(glmnet); library(jsonlite)})

rows <- subset(pbcseq, day < futime)
last <- !duplicated(rows$id, fromLast = TRUE)
rows$stop <- ifelse(last, rows$futime, c(rows$day[-1], NA))
rows$event <- as.integer(last & rows$status == 2)
markers <- c("bili", "albumin", "ast", "protime")
# Centring changes no coefficient, and glmnet converges better for it.
x <- scale(cbind(log(as.matrix(rows[markers])), age = rows$age), scale = FALSE)
factor <- c(rep(1, length(markers)), 0)
penalties <- c(0.1, 0.05, 0.02, 0.005, 0.001)

path <- function(l1_ratio, ties, stratified = FALSE, weighted = FALSE, standardize = TRUE) {
  y <- Surv(rows$day, rows$stop, rows$event)
  if (stratified) y <- stratifySurv(y, rows$sex)
  # glmnet rescales the penalty factors to sum to the number of columns.
  fit <- glmnet(x, y, family = "cox", alpha = l1_ratio, lambda = penalties * mean(factor), penalty.factor = factor,
                weights = if (weighted) 1 + rows$id %% 3, standardize = standardize, cox.ties = ties,
                control = list(thresh = 1e-11))
  list(l1_ratio = l1_ratio, ties = ties, stratified = stratified, weighted = weighted, standardize = standardize,
       beta = unname(as.matrix(fit$beta)))
}

cases <- list(path(1, "efron"), path(1, "breslow", weighted = TRUE), path(0.5, "efron", stratified = TRUE),
              path(0, "breslow"), path(0.7, "efron", standardize = FALSE))
write_json(list(glmnet = as.character(packageVersion("glmnet")), markers = markers, penalties = penalties,
                cases = cases), "glmnet_values.json", digits = 10, auto_unbox = TRUE)
