# Seconds a feature for a loop in R: Rscript scan.R FOLDER cox|joint. FOLDER holds subjects.csv, assays.csv, rows.csv.
suppressMessages(library(survival))
arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) read.csv(file.path(arguments[1], paste0(name, ".csv")))

cox_loop <- function() {
  rows <- read("rows")
  features <- grep("^f[0-9]+$", names(rows), value = TRUE)
  y <- Surv(rows$start, rows$stop, rows$event)
  x <- as.matrix(cbind(0, rows[c("age", "sex", "bmi")]))
  fit <- function(name) {
    x[, 1] <- rows[[name]]
    agreg.fit(x, y, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE)$coefficients[[1]]
  }
  seconds <- min(replicate(3, system.time(sapply(features, fit))[["elapsed"]]))
  list(seconds = seconds / length(features), estimate = unname(sapply(features, fit)))
}

joint_fit <- function() {
  suppressMessages(library(JM))
  subjects <- read("subjects")
  assays <- read("assays")
  seconds <- system.time({
    mixed <- lme(f0001 ~ time, random = ~ time | id, data = assays)
    hazard <- coxph(Surv(exit, event) ~ age + sex + bmi, data = subjects, x = TRUE)
    fit <- jointModel(mixed, hazard, timeVar = "time", method = "spline-PH-aGH", lag = 1)
  })[["elapsed"]]
  list(seconds = seconds, estimate = fit$coefficients$alpha[[1]])
}

cat(jsonlite::toJSON(if (arguments[2] == "cox") cox_loop() else joint_fit(), digits = NA, auto_unbox = TRUE), "\n")
