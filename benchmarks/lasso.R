# glmnet's default lasso path, timed: Rscript lasso.R ROWS.csv efron|breslow
suppressMessages({library(survival); library(glmnet)})
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
features <- grep("^f[0-9]+$", names(rows), value = TRUE)
# Centring changes no coefficient, and glmnet converges better for it.
x <- scale(as.matrix(rows[c(features, "age", "sex", "bmi")]), scale = FALSE)
y <- Surv(rows$start, rows$stop, rows$event)
factor <- as.numeric(colnames(x) %in% features)

fit_path <- function() glmnet(x, y, family = "cox", penalty.factor = factor, cox.ties = arguments[2])
fit <- fit_path()
seconds <- min(replicate(3, system.time(fit_path())[["elapsed"]]))
# glmnet rescales the penalty factors to sum to the number of columns.
found <- list(seconds = seconds, penalties = fit$lambda / mean(factor), beta = unname(t(as.matrix(fit$beta))))
cat(jsonlite::toJSON(found, digits = NA, auto_unbox = TRUE), "\n")
