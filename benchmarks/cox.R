# R's side of cox.py: Rscript cox.R FOLDER TERM...  Each table is a folder with one file of doubles a column.
library(survival)
arguments <- commandArgs(trailingOnly = TRUE)
terms <- arguments[-1]

read_table <- function(name) {
  files <- list.files(file.path(arguments[1], name), full.names = TRUE)
  as.data.frame(setNames(lapply(files, function(file) readBin(file, "double", file.size(file) / 8)), basename(files)))
}
best_time <- function(work) {
  times <- c()
  while (length(times) < 10 && sum(times) < 2) times <- c(times, system.time(work())[["elapsed"]])
  min(times)
}

subjects <- read_table("subjects")
assays <- read_table("assays")
assays$marker <- assays[[terms[1]]]
table <- read_table("table")
formula <- reformulate(terms, quote(Surv(start, stop, event)))
x <- as.matrix(table[terms])
y <- with(table, Surv(start, stop, event))

seconds <- list(
  coxph = best_time(function() fit <<- coxph(formula, table)),
  agreg.fit = best_time(function() {
    agreg.fit(x, y, NULL, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE)
  }),
  tmerge = best_time(function() {
    spans <- tmerge(subjects[c("id", "age", "sex", "bmi")], subjects, id = id, status = event(exit, event))
    tmerge(spans, assays, id = id, value = tdc(time, marker))
  })
)
cat(jsonlite::toJSON(c(seconds, list(estimate = unname(coef(fit)))), auto_unbox = TRUE, digits = NA), "\n")
