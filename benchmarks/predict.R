# Times JM's survfitJM, with its default 200 draws, on the tables that predict.py wrote, and prints JSON.
#   Rscript predict.R FOLDER
suppressMessages(library(JM))
folder <- commandArgs(trailingOnly = TRUE)[1]
subjects <- read.csv(file.path(folder, "subjects.csv"))
assays <- read.csv(file.path(folder, "assays.csv"))
mixed <- lme(log(bili) ~ time, random = ~ time | id, data = assays)
hazard <- coxph(Surv(exit, event) ~ trt + age, subjects, x = TRUE)
fit <- jointModel(mixed, hazard, "time", method = "spline-PH-aGH", lag = 1)

ids <- subjects$id[subjects$exit > 3]
known <- merge(assays[assays$id %in% ids & assays$time <= 3, ], subjects)
known <- known[order(known$id, known$time), ]
seconds <- function(chosen) {
  rows <- known[known$id %in% chosen, ]
  system.time(survfitJM(fit, rows, last.time = rep(3, length(chosen)), survTimes = c(4, 6)))[["elapsed"]]
}
cat(sprintf('{"all": %f, "one": %f}\n', seconds(ids), min(replicate(5, seconds(ids[1])))))
