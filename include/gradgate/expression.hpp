// The tensor in which an OwnOp's tensor_formula is written.
#pragma once

#include <cstdint>
#include <vector>

namespace gradgate {

// Records the operations applied to it as a graph. Operands are broadcast as NumPy's are, and a
// negative axis counts from the last. It is valid only during the call of its formula. A shape
// that does not fit is reported as an error of the op.
class Expression {
 public:
  using Shape = std::vector<std::int64_t>;

  Expression(double constant = 0) : constant_(constant) {}
  static Expression iota(std::int64_t count);  // 0, 1, 2 and so on.

  const Shape& shape() const { return shape_; }
  std::int64_t extent(int axis) const;

  Expression reshape(const Shape& shape) const;
  Expression transpose(int first = -2, int second = -1) const;
  Expression slice(int axis, std::int64_t start, std::int64_t count) const;
  Expression detach() const;  // The same values, with no gradient.

  // These keep the axis, with extent 1.
  Expression sum(int axis) const;
  Expression mean(int axis) const;
  Expression amax(int axis) const;

  Expression cumsum(int axis) const;
  Expression softmax(int axis) const;

  friend Expression operator+(const Expression& a, const Expression& b);
  friend Expression operator-(const Expression& a, const Expression& b);
  friend Expression operator*(const Expression& a, const Expression& b);
  friend Expression operator/(const Expression& a, const Expression& b);
  friend Expression operator-(const Expression& a);
  friend Expression operator<(const Expression& a, const Expression& b);  // 1 or 0.
  friend Expression operator>(const Expression& a, const Expression& b) { return b < a; }

  friend Expression sqrt(const Expression& a);
  friend Expression rsqrt(const Expression& a) { return 1 / sqrt(a); }
  friend Expression exp(const Expression& a);
  friend Expression expm1(const Expression& a);
  friend Expression log(const Expression& a);
  friend Expression log1p(const Expression& a);
  friend Expression pow(const Expression& base, const Expression& exponent);
  friend Expression sigmoid(const Expression& a);
  friend Expression tanh(const Expression& a);
  friend Expression erf(const Expression& a);
  friend Expression sin(const Expression& a);
  friend Expression cos(const Expression& a);
  friend Expression max(const Expression& a, const Expression& b);
  friend Expression min(const Expression& a, const Expression& b) { return -max(-a, -b); }
  friend Expression abs(const Expression& a) { return max(a, -a); }
  friend Expression where(const Expression& condition, const Expression& a, const Expression& b);

  friend Expression matmul(const Expression& a, const Expression& b);  // Over the last two axes.
  friend Expression concat(const Expression& a, const Expression& b, int axis);

 private:
  friend class Composer;
  double constant_;
  std::uint64_t formula_ = 0;  // 0 for a constant.
  std::int32_t node_ = 0;
  std::int64_t offset_ = 0;
  Shape shape_, strides_;
};

using Expressions = std::vector<Expression>;

}  // namespace gradgate
