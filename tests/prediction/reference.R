# Writes reference.json from the packaged pbcseq. Run from the repository's root:
#   Rscript tests/prediction/reference.R
suppressMessages({library(JM); library(riskRegression); library(prodlim)})
subjects <- read.csv("src/lagmark/datasets/data/pbcseq_subjects.csv")
assays <- read.csv("src/lagmark/datasets/data/pbcseq_assays.csv")
assays <- merge(assays[, c("id", "time", "bili")], subjects, by = "id")
assays <- assays[order(assays$id, assays$time), ]
subjects$status <- match(subjects$cause, c("death", "transplant"), nomatch = 0)

at_landmark <- function(landmark) {
  known <- assays[assays$time <= landmark, ]
  last <- known[!duplicated(known$id, fromLast = TRUE), c("id", "bili")]
  merge(subjects[subjects$exit > landmark, ], last, by = "id")
}

# Mean risks over JM's draws of the random effects, with Monte Carlo errors from batch means. The parameters are held
# at their estimates: JM takes one Metropolis step for each draw of them, which adds up to 2% to some of these risks.
joint_risks <- function(lag) {
  assays$age <- (assays$age - 50) / 10
  subjects$age <- (subjects$age - 50) / 10
  mixed <- lme(log(bili) ~ time, random = ~ time | id, data = assays)
  hazard <- coxph(Surv(exit, event) ~ trt + age, subjects, x = TRUE)
  fit <- jointModel(mixed, hazard, "time", method = "weibull-PH-aGH", lag = lag, GHk = 9, tol3 = 1e-13)
  ids <- c(2, 4, 7, 11, 15, 21, 25, 32)
  fit$Hessian <- 1e10 * fit$Hessian
  set.seed(1)
  draws <- survfitJM(fit, assays[assays$id %in% ids & assays$time <= 3, ], last.time = rep(3, length(ids)),
                     survTimes = c(4, 6), M = 32000)$full.results
  risks <- 1 - sapply(draws, unlist)
  batches <- apply(risks, 1, function(x) colMeans(matrix(x, ncol = 80)))
  list(lag = lag, id = ids, risk = rowMeans(risks), error = apply(batches, 2, sd) / sqrt(80))
}

# Two fixed risk scores, judged in (2, 6]. With step > 0, times and risks are heavily tied.
scores <- function(competing, step) {
  rows <- at_landmark(2)
  rows$time <- (if (step > 0) ceiling(rows$exit / step) * step else rows$exit) - 2
  rows$code <- if (competing) rows$status else rows$event
  risks <- list(first = plogis(-2 + 1.2 * log(rows$bili)), second = plogis(-4.5 + 0.06 * rows$age))
  if (step > 0) risks <- lapply(risks, round, 1)
  found <- Score(risks, Hist(time, code) ~ 1, rows, times = 4, cause = 1, null.model = FALSE, cens.model = "km")
  list(competing = competing, step = step, auc = found$AUC$score$AUC, auc_se = found$AUC$score$se,
       brier = found$Brier$score$Brier, brier_se = found$Brier$score$se,
       auc_difference_se = found$AUC$contrasts$se, brier_difference_se = found$Brier$contrasts$se)
}

landmark_model <- function() {
  rows <- at_landmark(3)
  fit <- coxph(Surv(pmin(exit, 8), event * (exit <= 8)) ~ log(bili) + age + strata(trt), rows)
  curves <- summary(survfit(fit, rows[1:6, ], conf.type = "log-log"), times = c(5, 8))
  rows$state <- factor(rows$status, 0:2)
  states <- coxph(Surv(exit, state) ~ log(bili) + age, rows, id = id, ties = "breslow")
  shares <- summary(survfit(states, rows[1:6, ]), times = c(5, 8))$pstate
  list(id = rows$id[1:6], estimate = coef(fit), std_error = sqrt(diag(vcov(fit))), risk = 1 - curves$surv,
       low = 1 - curves$upper, high = 1 - curves$lower, death = c(shares[, , 2]), transplant = c(shares[, , 3]))
}

packages <- c("JM", "riskRegression", "survival")
jsonlite::write_json(list(
  source = paste(packages, sapply(packages, function(name) format(packageVersion(name))), collapse = ", "),
  joint = lapply(c(0, 1), joint_risks),
  scores = list(scores(FALSE, 0), scores(TRUE, 0), scores(FALSE, 0.5), scores(TRUE, 0.5)),
  landmark = landmark_model()
), "tests/prediction/reference.json", digits = 10, auto_unbox = TRUE, pretty = TRUE)
