# Times JM or JMbayes2 on the tables that joint.py wrote, and prints JSON.
#   Rscript joint.R FOLDER JM MARKER COVARIATES    or    Rscript joint.R FOLDER JMbayes2
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[2], character.only = TRUE))
subjects <- read.csv(file.path(arguments[1], "subjects.csv"))
assays <- read.csv(file.path(arguments[1], "assays.csv"))
settings <- lmeControl(opt = "optim")

if (arguments[2] == "JM") {
  assays$y <- eval(str2lang(arguments[3]), assays)
  hazard <- as.formula(paste("Surv(exit, event) ~", arguments[4]))
  seconds <- system.time({
    mixed <- lme(y ~ time, random = ~ time | id, data = assays, control = settings)
    fit <- jointModel(mixed, coxph(hazard, subjects, x = TRUE), "time", method = "spline-PH-aGH", lag = 1)
  })[["elapsed"]]
  cat(sprintf('{"seconds": %f, "alpha": [%f]}\n', seconds, fit$coefficients$alpha))
} else {
  seconds <- system.time({
    mixed <- list(
      lme(log(bili) ~ time, random = ~ time | id, data = assays, control = settings),
      lme(albumin ~ time, random = ~ time | id, data = assays, control = settings),
      lme(log(protime) ~ time, random = ~ time | id, data = assays, control = settings)
    )
    fit <- jm(coxph(Surv(exit, event) ~ trt + age, subjects), mixed, time_var = "time", cores = 2)
  })[["elapsed"]]
  numbers <- function(x) paste(sprintf("%f", x), collapse = ", ")
  cat(sprintf(
    '{"seconds": %f, "alpha": [%s], "sd": [%s]}\n',
    seconds, numbers(fit$statistics$Mean$alphas), numbers(fit$statistics$SD$alphas)
  ))
}
