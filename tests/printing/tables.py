"""Derivatives from the standard tables, each with the form that one would write by hand.

A row is a cost, the variable, and that form. `H` before the variable asks for the Hessian, and `J`
for the Jacobian. The forms were written down before the printer saw the rows.
"""

# ruff: noqa: E501
_MATRIX_CALCULUS = """
x @ y | x | y
x @ x | x | 2 * x
x @ A @ x | x | (A + A.T) @ x
x @ A @ x | H x | A + A.T
x @ A @ y | A | outer(x, y)
x @ A.T @ y | A | outer(y, x)
x @ A.T @ A @ y | A | A @ (outer(x, y) + outer(y, x))
(x - y) @ A @ (x - y) | y | -(A + A.T) @ (x - y)
(A @ x + y) @ B @ (A @ x + y) | x | A.T @ (B + B.T) @ (A @ x + y)
A @ x | J x | A
A @ B @ x + y | J x | A @ B
sum((M @ w - y) ** 2) | w | 2 * M.T @ (M @ w - y)
sum((M @ w - y) ** 2) | H w | 2 * M.T @ M
sum(v * (M @ w - y) ** 2) / 2 | H w | M.T @ diag(v) @ M
mean((M @ w - y) ** 2) + a * w @ w | w | 2 * M.T @ (M @ w - y) / y.shape[0] + 2 * a * w
trace(A) | A | eye(A.shape[0])
trace(A @ B) | A | B.T
trace(A.T @ B) | A | B
trace(B @ A @ C) | A | B.T @ C.T
trace(B @ A.T @ C) | A | C @ B
trace(A @ A) | A | 2 * A.T
trace(A @ A @ B) | A | (A @ B + B @ A).T
trace(A.T @ B @ A) | A | (B + B.T) @ A
trace(A @ B @ A.T) | A | A @ (B + B.T)
trace(A.T @ A) | A | 2 * A
trace(A @ B @ A @ C) | A | (B @ A @ C + C @ A @ B).T
trace(matrix_power(A, 3)) | A | 3 * (A @ A).T
trace(inv(A)) | A | -(inv(A) @ inv(A)).T
trace(B @ inv(A) @ C) | A | -(inv(A) @ C @ B @ inv(A)).T
trace(kron(A, B)) | A | trace(B) * eye(A.shape[0])
det(A) | A | det(A) * inv(A).T
det(inv(A)) | A | -det(inv(A)) * inv(A).T
log(det(A)) | A | inv(A).T
slogdet(M.T @ M)[1] | M | 2 * M @ inv(M.T @ M)
log(det(A + a * B)) | a | trace(inv(A + a * B) @ B)
x @ inv(A) @ y | A | -outer(solve(A.T, x), solve(A, y))
x @ solve(A, x) | x | (inv(A) + inv(A).T) @ x
y @ solve(A + a * B, x) | a | -y @ solve(A + a * B, B @ solve(A + a * B, x))
norm(x) | x | x / norm(x)
norm(x - y) | x | (x - y) / norm(x - y)
norm(x) | H x | eye(x.shape[0]) / norm(x) - outer(x, x) / norm(x) ** 3
x / norm(x) | J x | eye(x.shape[0]) / norm(x) - outer(x, x) / norm(x) ** 3
norm(A) ** 2 | A | 2 * A
norm(A @ B - C) ** 2 | A | 2 * (A @ B - C) @ B.T
norm(x, 1) | x | sign(x)
x @ y / (norm(x) * norm(y)) | x | (y - x @ y * x / norm(x) ** 2) / (norm(x) * norm(y))
x @ A @ x / (x @ x) | x | (A + A.T) @ x / (x @ x) - 2 * (x @ A @ x) * x / (x @ x) ** 2
sum(A * B) | A | B
sum(diag(A) ** 2) | A | 2 * diag(diag(A))
sum(tril(A) ** 2) | A | 2 * tril(A)
y @ diag(x) @ v | x | y * v
sum((M @ M.T - A) ** 2) | M | 2 * (2 * M @ M.T - A - A.T) @ M
sum(exp(A @ B)) | B | A.T @ exp(A @ B)
tanh(M @ w) | J w | (1 - tanh(M @ w) ** 2)[:, None] * M
sin(x) | J x | diag(cos(x))
einsum("ij,jk,ki->", A, B, C) | B | (C @ A).T
"""

_STATISTICS = """
s / (1 + s) | s | 1 / (1 + s) ** 2
(a - 1) / (a + 1) | a | 2 / (a + 1) ** 2
a * exp(-a) | a | (1 - a) * exp(-a)
log(a + sqrt(a ** 2 + 1)) | a | 1 / sqrt(a ** 2 + 1)
mean(x) | x | ones(x.shape) / x.shape[0]
var(x) | x | 2 * (x - mean(x)) / x.shape[0]
var(x, ddof=1) | x | 2 * (x - mean(x)) / (x.shape[0] - 1)
mean((x - mean(x)) ** 2) | x | 2 * (x - mean(x)) / x.shape[0]
std(x) | x | (x - mean(x)) / (x.shape[0] * std(x))
mean(x) / std(x) | x | (1 - mean(x) * (x - mean(x)) / var(x)) / (x.shape[0] * std(x))
mean((x - mean(x)) * (y - mean(y))) | x | (y - mean(y)) / x.shape[0]
prod(x) | x | prod_of_others(x)
exp(mean(log(x))) | x | exp(mean(log(x))) / (x.shape[0] * x)
-sum(x * log(x)) | x | -log(x) - 1
sum(x * log(x / y)) | y | -x / y
logsumexp(x) | H x | diag(softmax(x)) - outer(softmax(x), softmax(x))
softmax(x) | J x | diag(softmax(x)) - outer(softmax(x), softmax(x))
sum(-((x - mu) / s) ** 2 / 2 - log(s)) | mu | sum(x - mu) / s ** 2
sum(-((x - mu) / s) ** 2 / 2 - log(s)) | s | sum((x - mu) ** 2) / s ** 3 - x.shape[0] / s
sum(-((x - mu) / s) ** 2 / 2 - log(s)) | H mu | -x.shape[0] / s ** 2
sum(-((x - mu) / s) ** 2 / 2 - log(s)) | H s | x.shape[0] / s ** 2 - 3 * sum((x - mu) ** 2) / s ** 4
sum(-(x - mu) ** 2 / (2 * s) - log(2 * pi * s) / 2) | s | sum((x - mu) ** 2) / (2 * s ** 2) - x.shape[0] / (2 * s)
sum(-(x - mu) ** 2 * exp(-2 * a) / 2 - a) | a | sum((x - mu) ** 2) * exp(-2 * a) - x.shape[0]
sum(-(log(x) - mu) ** 2 / (2 * s ** 2) - log(x * s)) | mu | sum(log(x) - mu) / s ** 2
sum(x * log(a) - a - gammaln(x + 1)) | a | sum(x) / a - x.shape[0]
sum(x * log(a) - a - gammaln(x + 1)) | H a | -sum(x) / a ** 2
sum(log(a) - a * x) | a | x.shape[0] / a - sum(x)
a * log(p) + (b - a) * log(1 - p) | p | a / p - (b - a) / (1 - p)
a * log(p) + (b - a) * log(1 - p) | H p | -a / p ** 2 - (b - a) / (1 - p) ** 2
sum(x * log(p) + (1 - x) * log(1 - p)) | p | sum(x - p) / (p * (1 - p))
sum(log(p) + x * log(1 - p)) | p | x.shape[0] / p - sum(x) / (1 - p)
sum(a * log(b) - gammaln(a) + (a - 1) * log(x) - b * x) | a | x.shape[0] * (log(b) - digamma(a)) + sum(log(x))
sum(a * log(b) - gammaln(a) + (a - 1) * log(x) - b * x) | b | x.shape[0] * a / b - sum(x)
sum(a * log(b) - gammaln(a) + (a - 1) * log(x) - b * x) | H a | -x.shape[0] * polygamma(1, a)
sum((a - 1) * log(x) + (b - 1) * log(1 - x) - betaln(a, b)) | a | sum(log(x)) - x.shape[0] * (digamma(a) - digamma(a + b))
gammaln(sum(v)) - sum(gammaln(v)) + (v - 1) @ log(x) | v | digamma(sum(v)) - digamma(v) + log(x)
gammaln(sum(v)) - sum(gammaln(v)) + (v - 1) @ log(x) | H v | polygamma(1, sum(v)) - diag(polygamma(1, v))
sum(gammaln(x + a) - gammaln(a) + a * log(p)) | a | sum(digamma(x + a)) + x.shape[0] * (log(p) - digamma(a))
sum(-abs(x - mu) / b - log(2 * b)) | mu | sum(sign(x - mu)) / b
sum(-abs(x - mu) / b - log(2 * b)) | b | sum(abs(x - mu)) / b ** 2 - x.shape[0] / b
-sum(log(1 + (x - mu) ** 2)) | mu | 2 * sum((x - mu) / (1 + (x - mu) ** 2))
-(a + 1) / 2 * sum(log(1 + (x - mu) ** 2 / a)) | mu | (a + 1) * sum((x - mu) / (a + (x - mu) ** 2))
sum(log(a / b) + (a - 1) * log(x / b) - (x / b) ** a) | b | a * (sum((x / b) ** a) - x.shape[0]) / b
sum(log(a) + a * log(b) - (a + 1) * log(x)) | a | x.shape[0] * (1 / a + log(b)) - sum(log(x))
sum(-(x - mu) / b - exp(-(x - mu) / b) - log(b)) | mu | (x.shape[0] - sum(exp(-(x - mu) / b))) / b
sum(log(x / s ** 2) - x ** 2 / (2 * s ** 2)) | s | sum(x ** 2) / s ** 3 - 2 * x.shape[0] / s
sum(a * cos(x - mu)) | mu | a * sum(sin(x - mu))
log(s) + (b ** 2 + (a - mu) ** 2) / (2 * s ** 2) | s | 1 / s - (b ** 2 + (a - mu) ** 2) / s ** 3
ndtr((a - mu) / s) | mu | -exp(-((a - mu) / s) ** 2 / 2) / (s * sqrt(2 * pi))
sum(y * (M @ w) - log(1 + exp(M @ w))) | w | M.T @ (y - sigmoid(M @ w))
sum(y * (M @ w) - log(1 + exp(M @ w))) | H w | -M.T @ diag(sigmoid(M @ w) * (1 - sigmoid(M @ w))) @ M
sum(y * (M @ w) - exp(M @ w)) | H w | -M.T @ diag(exp(M @ w)) @ M
sum(log(ndtr(M @ w))) | w | M.T @ (exp(-(M @ w) ** 2 / 2) / ndtr(M @ w)) / sqrt(2 * pi)
sum(maximum(0, 1 - y * (M @ w))) | w | -M.T @ where(y * (M @ w) < 1, y, 0)
-mean(log_softmax(A @ B, axis=1)[arange(k.shape[0]), k]) | B | A.T @ (softmax(A @ B, axis=1) - one_hot(k, B.shape[1])) / k.shape[0]
mean(categorical_crossentropy(softmax(A @ B, axis=1), k)) | B | A.T @ (softmax(A @ B, axis=1) - one_hot(k, B.shape[1])) / k.shape[0]
-(x - y) @ solve(A, x - y) / 2 - log(det(A)) / 2 | A | (outer(solve(A.T, x - y), solve(A, x - y)) - inv(A).T) / 2
y @ layer_norm(x, eps=0) | x | (y - mean(y) - layer_norm(x, eps=0) * mean(y * layer_norm(x, eps=0))) / std(x)
y @ ((x - mean(x)) / std(x)) | x | (y - mean(y) - (x - mean(x)) * mean(y * (x - mean(x))) / var(x)) / std(x)
y @ cho_solve((cholesky(K), True), y) / 2 | y | cho_solve((cholesky(K), True), y)
"""

ROWS = [
    [part.strip() for part in line.split("|")]
    for line in (_MATRIX_CALCULUS + _STATISTICS).splitlines()
    if line
]
