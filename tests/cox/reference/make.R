# Writes the files beside it: Rscript make.R
# heart (Crowley and Hu 1977) and pbcseq (Murtaugh et al. 1994) are exported from Terry Therneau's survival package.
# Long results are stored as every `stride`-th row, with their column sums of squares.
library(survival)

heart <- with(survival::heart, data.frame(
  id, start, stop, event, age, year, surgery, transplant = as.integer(transplant == "1")
))
heart$w <- 0.5 + heart$id %% 7 / 4

# In whole months, so that many events are tied.
visits <- transform(pbcseq, month = floor(day / 30), exit = ceiling(futime / 30))
visits <- visits[!duplicated(visits[c("id", "month")]), ]
first <- visits[!duplicated(visits$id), ]
pbc <- tmerge(first[c("id", "age", "sex")], first, id = id, event = event(exit, status == 2))
pbc <- tmerge(pbc, visits, id = id, bili = tdc(month, bili), albumin = tdc(month, albumin), edema = tdc(month, edema))
pbc <- with(pbc, data.frame(
  id, start = tstart, stop = tstop, event = as.integer(event), age = round(age, 2), sex = as.character(sex),
  bili, albumin, edema
))
pbc$w <- 0.5 + pbc$id %% 7 / 4
write.csv(heart, "heart.csv", row.names = FALSE, quote = FALSE)
write.csv(pbc, "pbcseq.csv", row.names = FALSE, quote = FALSE)

thin <- function(values) {
  values <- unname(as.matrix(values))
  stride <- ceiling(nrow(values) / 6)
  list(n = nrow(values), stride = stride, rows = values[seq(1, nrow(values), stride), , drop = FALSE],
       squares = I(colSums(values^2)))
}
control <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)

describe <- function(name, data, terms, ties, weighted, stratum) {
  text <- paste("Surv(start, stop, event) ~", terms, if (nzchar(stratum)) sprintf("+ strata(%s)", stratum))
  data$weight <- if (weighted) data$w else 1
  plain <- coxph(as.formula(text), data, weights = weight, ties = ties, robust = FALSE, control = control, model = TRUE)
  robust <- coxph(as.formula(text), data, weights = weight, ties = ties, cluster = id, control = control, model = TRUE)
  kinds <- c("martingale", "deviance", "score", "dfbeta", "dfbetas")
  path <- data[data$id == 4, ]
  curve <- survfit(robust, newdata = path, id = id)
  baseline <- basehaz(plain, centered = FALSE)
  baseline <- baseline[survfit(plain)$n.event > 0, ]
  agreement <- concordance(robust)
  list(
    data = name, formula = text, ties = ties, weighted = weighted,
    estimate = unname(coef(plain)), vcov = unname(plain$var), robust = unname(robust$var), loglik = plain$loglik[2],
    tests = c(2 * diff(plain$loglik), robust$wald.test, plain$score),
    row = sapply(kinds, function(kind) thin(residuals(plain, kind)), simplify = FALSE),
    subject = sapply(kinds, function(kind) thin(residuals(plain, kind, collapse = data$id)), simplify = FALSE),
    schoenfeld = thin(residuals(plain, "schoenfeld")), scaled_schoenfeld = thin(residuals(plain, "scaledsch")),
    ph = sapply(c("km", "rank", "identity", "log"), function(g) unname(cox.zph(plain, g)$table), simplify = FALSE),
    concordance = c(agreement$concordance, sqrt(agreement$var)),
    baseline = thin(baseline[c("time", "hazard")]),
    path = thin(with(curve, cbind(time, cumhaz, std.chaz, lower, upper)[n.event > 0, ]))
  )
}

cases <- list()
for (ties in c("efron", "breslow")) for (weighted in c(FALSE, TRUE)) for (stratified in c(FALSE, TRUE)) {
  cases <- c(cases, list(
    describe("heart", heart, "age + year + transplant", ties, weighted, if (stratified) "surgery" else ""),
    describe("pbcseq", pbc, "log(bili) + albumin + factor(edema)", ties, weighted, if (stratified) "sex" else "")
  ))
}

varying <- function(ours, theirs, data, ...) {
  fit <- coxph(as.formula(theirs), data, control = control, ...)
  list(formula = ours, estimate = unname(coef(fit)), std_error = unname(sqrt(diag(fit$var))), loglik = fit$loglik[2])
}
periods <- survSplit(Surv(start, stop, event) ~ ., heart, cut = c(30, 200), episode = "period")
others <- list(
  varying("age + age:log(time)", "Surv(start, stop, event) ~ age + tt(age)", heart, tt = function(x, t, ...) x * log(t)),
  varying("year + age:cut(time, [30, 200])", "Surv(start, stop, event) ~ year + age:strata(period)", periods),
  varying("surgery + offset(age / 50)", "Surv(start, stop, event) ~ surgery + offset(age / 50)", heart),
  varying("age * transplant", "Surv(start, stop, event) ~ age * transplant", heart)
)
lines <- function(items) {
  paste(sapply(items, function(item) jsonlite::toJSON(item, auto_unbox = TRUE, digits = I(10))), collapse = ",\n")
}
cat(sprintf('{"source": "R survival %s",\n"grid": [\n%s],\n"others": [\n%s]}\n',
            packageVersion("survival"), lines(cases), lines(others)), file = "values.json")
