# Prints R's figures above Beforehand's. They agree if they are within `tolerance` of the distance
# from the estimate to a limit. `as` puts R's on the scale of the estimand.
check <- function(name, r, beforehand, as = identity, tolerance = 0.005) {
  estimate <- if (length(r$estimate) == 2) -diff(r$estimate) else r$estimate
  limits <- if (length(r$conf.int)) sort(as(unname(r$conf.int[1:2]))) else c(NA, NA)
  own <- c(estimate = as(c(unname(estimate), NA)[1]), low = limits[1], high = limits[2],
           statistic = unname(r$statistic), p = unname(r$p.value))[names(beforehand)]
  reach <- abs(beforehand - beforehand["estimate"])
  reach[!names(reach) %in% c("low", "high") | !is.finite(reach)] <- NA
  reach[is.na(reach)] <- if (all(is.na(reach))) abs(beforehand) / 5 else min(reach, na.rm = TRUE)
  allowed <- tolerance * reach + 1e-5 * abs(beforehand) + 1e-9
  p <- beforehand["p"]
  allowed[names(allowed) == "p"] <- 2 * tolerance * p * max(1, -log(p + 1e-300)) + 1e-6
  agrees <- isTRUE(all(own == beforehand | (is.finite(beforehand) & abs(own - beforehand) <= allowed)))
  cat("\n", name, if (agrees) ": agrees" else ": DIFFERS", "\n", sep = "")
  print(rbind(R = own, Beforehand = beforehand), digits = 5)
  agreed <<- c(agreed, agrees)
}

# Each row's summary of its group. Empty values are skipped.
per_group <- function(summary, x, groups = list(rep(1, length(x))), ...) {
  group <- interaction(groups, drop = TRUE, sep = "\r")
  of_group <- function(x) if (all(is.na(x))) NA else match.fun(summary)(x[!is.na(x)], ...)
  as.numeric(tapply(as.numeric(x), group, of_group))[group]
}

# One row from each group.
one_each <- function(rows, ...) rows[!duplicated(rows[c(...)]), ]

# The successes and the failures of two groups, in a row for each.
two_by_two <- function(x, y) rbind(c(sum(x), sum(!x)), c(sum(y), sum(!y)))

# The chance that a value of x exceeds one of y, with ties counting half.
superiority <- function(x, y) wilcox.test(x, y, exact = FALSE)$statistic / length(x) / length(y)

# The one-sided p value that an interval implies: the least error at which it leaves a bound out.
tail_beyond <- function(test, bound) {
  outside <- function(z) {
    limits <- suppressWarnings(test(2 * pnorm(z) - 1))$conf.int
    (bound < limits[1] || bound > limits[2]) - 0.5
  }
  if (outside(0.001) < 0) return(0.5)
  if (outside(5) > 0) return(0)
  pnorm(-uniroot(outside, c(0.001, 5), tol = 1e-4)$root)
}

# The t interval and test of an estimate. With infinite df they are z's.
by_t <- function(estimate, se, df, mu = 0, alternative = "two.sided", conf.level = 0.95) {
  below <- pt((estimate - mu) / se, df)
  above <- pt((mu - estimate) / se, df)
  p <- switch(alternative, less = below, greater = above, 2 * min(below, above))
  limits <- estimate + c(-1, 1) * se * qt((1 + conf.level) / 2, df)
  list(estimate = estimate, conf.int = limits, p.value = p)
}

# Welch's t, for the sum of the means of three or more independent samples.
welch_sum <- function(samples, ...) {
  n <- lengths(samples)
  variances <- sapply(samples, var) / n
  df <- sum(variances)^2 / sum(variances^2 / (n - 1))
  by_t(sum(sapply(samples, mean)), sqrt(sum(variances)), df, ...)
}

# A mean, or that of x less that of y, with CR2 errors that are clustered on the units.
clustered_t <- function(x, x_units, y = NULL, y_units = NULL, ...) {
  rows <- data.frame(value = as.numeric(c(x, y)), in_x = seq_along(c(x, y)) <= length(x),
                     unit = c(as.character(x_units), as.character(y_units)))
  form <- if (is.null(y)) value ~ 1 else value ~ in_x
  fit <- estimatr::lm_robust(form, rows, clusters = unit, se_type = "CR2")
  last <- length(coef(fit))
  by_t(coef(fit)[[last]], fit$std.error[[last]], fit$df[[last]], ...)
}

# A difference of paired rates, with Tango's interval and McNemar's test.
paired_rates <- function(x, y, conf.level = 0.95) {
  counts <- table(factor(x == 1, c(TRUE, FALSE)), factor(y == 1, c(TRUE, FALSE)))
  limits <- PropCIs::scoreci.mp(counts[2, 1], counts[1, 2], length(x), conf.level)$conf.int
  p <- if (any(x != y)) mcnemar.test(counts, correct = FALSE)$p.value else 1
  list(estimate = mean(x - y), conf.int = limits, p.value = p)
}

# The log odds ratio of two groups, with Woolf's interval.
log_odds_ratio <- function(x, y, ...) {
  in_x <- seq_along(c(x, y)) <= length(x)
  from_model(glm(c(x, y) ~ in_x, binomial), "in_xTRUE", ...)
}

# A standard deviation, with its chi-squared interval.
sd_interval <- function(x, conf.level = 0.95) {
  df <- length(x) - 1
  list(estimate = sd(x), conf.int = sd(x) * sqrt(df / qchisq(0.5 + c(1, -1) * conf.level / 2, df)))
}

# A ratio of two standard deviations, by the F test.
sd_ratio <- function(x, y, conf.level = 0.95) {
  r <- var.test(x, y, conf.level = conf.level)
  list(estimate = sqrt(r$estimate), conf.int = sqrt(r$conf.int), p.value = r$p.value)
}

# A quantile, with the order statistics that the sign test does not rule out.
sign_interval <- function(x, q, conf.level = 0.95) {
  ranks <- qbinom(0.5 + c(-1, 1) * conf.level / 2, length(x), q) + 0:1
  estimate <- quantile(x, q)
  list(estimate = estimate, conf.int = range(c(-Inf, sort(x), Inf)[ranks + 1], estimate))
}

# Hedges' g of two groups, or a mean over its standard deviation, by the noncentral t.
standardised_t <- function(x, y = NULL, conf.level = 0.95) {
  size <- if (is.null(y)) effectsize::cohens_d else effectsize::hedges_g
  r <- size(x, y, ci = conf.level)
  p <- t.test(x, y, var.equal = TRUE)$p.value
  list(estimate = r[[1]], conf.int = c(r$CI_low, r$CI_high), p.value = p)
}

# Brunner and Munzel's test of P(x > y), which is Welch's t on the placements.
brunner_munzel <- function(x, y, ...) {
  ranks <- rank(c(x, y))
  of_x <- (ranks[seq_along(x)] - rank(x)) / length(y)
  of_y <- (ranks[-seq_along(x)] - rank(y)) / length(x)
  welch <- t.test(of_x, of_y)
  by_t(mean(of_x), welch$stderr, welch$parameter, ...)
}

# The median of the differences between two groups, or of the means of one group's pairs.
hodges_lehmann <- function(x, y = NULL) {
  if (!is.null(y)) return(median(outer(x, y, "-")))
  sums <- outer(x, x, "+")
  median(sums[upper.tri(sums, diag = TRUE)]) / 2
}

# Pearson's chi-squared test, with Cramer's V and its noncentral interval.
chi_square <- function(x, y, conf.level = 0.95) {
  counts <- table(factor(x), factor(y))
  v <- effectsize::cramers_v(counts, adjust = FALSE, ci = conf.level, alternative = "two.sided")
  list(estimate = v[[1]], conf.int = c(v$CI_low, max(v$CI_high, v[[1]])),
       p.value = chisq.test(counts)$p.value)
}

# Spearman's test, with Bonett and Wright's interval.
spearman_test <- function(x, y, conf.level = 0.95) {
  r <- cor.test(x, y, method = "spearman", exact = FALSE)
  se <- sqrt((1 + r$estimate^2 / 2) / (length(x) - 3))
  r$conf.int <- tanh(by_t(atanh(r$estimate), se, Inf, conf.level = conf.level)$conf.int)
  r
}

# Cronbach's alpha, with Feldt's interval.
cronbach_alpha <- function(..., conf.level = 0.95) {
  items <- unname(cbind(...))
  k <- ncol(items)
  alpha <- k / (k - 1) * (1 - sum(diag(var(items))) / var(rowSums(items)))
  r <- psych::alpha.ci(alpha, nrow(items), k, p.val = 1 - conf.level)
  list(estimate = alpha, conf.int = c(r$lower.ci, r$upper.ci))
}

# Cohen's unweighted kappa, with Wald's interval.
cohen_kappa <- function(x, y, ...) {
  every <- union(as.character(x), as.character(y))
  counts <- table(factor(as.character(x), every), factor(as.character(y), every))
  r <- suppressWarnings(psych::cohen.kappa(unclass(counts), n.obs = length(x)))
  by_t(r$kappa, sqrt(r$var.kappa), Inf, ...)
}

# A model's fixed coefficients, without those that it cannot estimate.
estimates_of <- function(fit) {
  beta <- if (inherits(fit, "merMod")) lme4::fixef(fit) else coef(fit)
  beta[!is.na(beta)]
}

# A coefficient, with the error and the t or z of summary(fit). In place of its name, `of` may be
# a function of the coefficients, whose error is then the delta method's.
from_model <- function(fit, of, ...) {
  beta <- estimates_of(fit)
  covariance <- as.matrix(vcov(fit))[names(beta), names(beta), drop = FALSE]
  value <- if (is.function(of)) of else function(beta) beta[[of]]
  slopes <- sapply(seq_along(beta), function(i) {
    step <- 1e-4 * sqrt(covariance[i, i]) * (seq_along(beta) == i)
    (value(beta + step) - value(beta - step)) / (2 * step[i])
  })
  df <- switch(class(fit)[1], lm = , svyglm = df.residual(fit),
               lmerModLmerTest = lmerTest::contest1D(fit, slopes)$df, Inf)
  by_t(value(beta), sqrt(drop(slopes %*% covariance %*% slopes)), df, ...)
}

# The mean of a model's predictions for some rows.
mean_prediction <- function(fit, beta, rows) {
  frame <- model.frame(delete.response(terms(fit)), rows)
  linear <- model.matrix(terms(frame), frame)[, names(beta), drop = FALSE] %*% beta
  means <- family(fit)$linkinv(drop(linear) + if (is.null(offset <- model.offset(frame))) 0 else offset)
  if (is.null(rows$.weight)) mean(means) else weighted.mean(means, rows$.weight)
}

# The Type III test of a term: F or, for a model that is tested by z, Wald's chi-squared.
type_three <- function(fit, term, rows) {
  if (inherits(fit, "lmerModLmerTest")) {
    tests <- anova(fit, type = 3)
    return(list(statistic = tests[term, "F value"], p.value = tests[term, "Pr(>F)"]))
  }
  before <- options(contrasts = c("contr.sum", "contr.sum"))
  on.exit(options(before))
  fit <- eval(getCall(fit), parent.frame())
  x <- model.matrix(delete.response(terms(fit)), rows)
  own <- colnames(x)[attr(x, "assign") == match(term, labels(terms(fit)))]
  beta <- estimates_of(fit)[own]
  wald <- drop(beta %*% solve(as.matrix(vcov(fit))[own, own], beta))
  df <- switch(class(fit)[1], lm = , svyglm = df.residual(fit), Inf)
  p <- pf(wald / length(own), length(own), df, lower.tail = FALSE)
  list(statistic = if (is.finite(df)) wald / length(own) else wald, p.value = p)
}
