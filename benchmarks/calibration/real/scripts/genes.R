# Prints every gene's p-value and adjusted p-value, for each run in a stack of count tables.
#   Rscript genes.R COUNTS.csv edgeR|DESeq2 GROUPS BLOCKS
# GROUPS and BLOCKS hold a label for each sample, separated by commas.
arguments <- commandArgs(TRUE)
suppressMessages(library(arguments[2], character.only = TRUE))
stack <- read.csv(arguments[1])
labels <- strsplit(arguments[3:4], ",")
sheet <- data.frame(group = factor(labels[[1]]), block = factor(labels[[2]]))
reduced <- if (nlevels(sheet$block) > 1) ~block else ~1
full <- update(reduced, ~ . + group)

edger <- function(y) {
  design <- model.matrix(full, sheet)
  kept <- filterByExpr(y, group = sheet$group)
  data <- estimateDisp(calcNormFactors(DGEList(y[kept, ])), design, tagwise = FALSE)
  test <- glmQLFTest(glmQLFit(data, design, robust = TRUE))
  pvalue <- replace(rep(NA, nrow(y)), kept, test$table$PValue)
  data.frame(pvalue, padj = p.adjust(pvalue, "BH"))
}

deseq2 <- function(y) {
  data <- DESeqDataSetFromMatrix(y, sheet, full)
  sizes <- if (any(rowSums(y == 0) == 0)) "ratio" else "poscounts"
  fit <- DESeq(data, test = "LRT", reduced = reduced, sfType = sizes, quiet = TRUE)
  as.data.frame(results(fit, alpha = 0.05))[c("pvalue", "padj")]
}

peer <- if (arguments[2] == "edgeR") edger else deseq2
runs <- split(stack[names(stack) != "run"], stack$run)
found <- lapply(runs, function(y) suppressMessages(peer(unname(as.matrix(y)))))
write.csv(do.call(rbind, unname(found)), row.names = FALSE)
