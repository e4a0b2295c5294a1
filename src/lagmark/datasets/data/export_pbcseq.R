# Exports pbcseq from R's survival package as a subject table and an assay table, with time in years.
# Run it in this folder: Rscript export_pbcseq.R
visits <- survival::pbcseq
first <- visits[!duplicated(visits$id), ]

subjects <- with(first, data.frame(
  id, exit = futime / 365.25, event = as.integer(status == 2),
  cause = c("censored", "transplant", "death")[status + 1], trt, age, female = as.integer(sex == "f")
))
assays <- with(visits, data.frame(
  id, time = day / 365.25, bili, albumin, protime, ast, platelet, alk_phos = alk.phos, chol
))

write.csv(subjects, "pbcseq_subjects.csv", row.names = FALSE, quote = FALSE, na = "")
write.csv(assays, "pbcseq_assays.csv", row.names = FALSE, quote = FALSE, na = "")
