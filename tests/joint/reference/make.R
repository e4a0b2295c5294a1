# Writes jm.json: fits by the R package JM to the pbcseq data that lagmark ships. Run it from this folder.
# Age is scaled and the tolerance tightened, since JM otherwise stops short of its own optimum.
suppressMessages({library(JM); library(jsonlite)})
data <- "../../../src/lagmark/datasets/data"
subjects <- read.csv(file.path(data, "pbcseq_subjects.csv"))
assays <- read.csv(file.path(data, "pbcseq_assays.csv"))
subjects$decades <- (subjects$age - 50) / 10
mixed <- lme(log(bili) ~ time, random = ~ time | id, data = assays, control = lmeControl(opt = "optim"))
tight <- list(tol3 = 1e-12, iter.qN = 2000, GHk = 15)

described <- function(fit) {
  events <- summary(fit)$`CoefTable-Event`
  events <- events[!grepl("^(bs|log\\(xi)", rownames(events)), ]
  list(terms = rownames(events), estimate = events[, 1], std_error = events[, 2], loglik = fit$logLik,
       beta = fit$coefficients$betas, beta_error = summary(fit)$`CoefTable-Long`[, 2],
       sigma = fit$coefficients$sigma, D = fit$coefficients$D)
}

hazard <- coxph(Surv(exit, event) ~ trt + decades, subjects, x = TRUE)
piecewise <- function(lag) described(jointModel(
  mixed, hazard, "time", method = "piecewise-PH-aGH", lag = lag, control = c(tight, list(knots = c(1, 2, 4, 6, 9)))
))

subjects$outcome <- factor(subjects$cause)
stacked <- crLong(subjects, "outcome", "censored")
by_cause <- coxph(Surv(exit, status2) ~ decades * strata + strata(strata), stacked, x = TRUE)
competing <- jointModel(
  mixed, by_cause, "time", method = "spline-PH-aGH", CompRisk = TRUE,
  interFact = list(value = ~ strata, data = stacked), control = list(lng.in.kn = 1, GHk = 9, tol3 = 1e-12)
)
fits <- list(lag0 = piecewise(0), lag1 = piecewise(1), competing = described(competing))
write_json(fits, "jm.json", digits = 8, auto_unbox = TRUE, pretty = TRUE)
