// An asynchronous product owns its operands and its sum until it is awaited. Products that follow each other are issued
// together, and the slots that they read are released after the one wait.
//
//     product; release; product; release; use     ->     product; product; await; release; release; use
#include "passes/passes.h"
#include "target/matrix.h"

namespace tilec {
namespace {

void await_products(Block& block) {
  Block out;
  Block releases;
  Sync await{Sync::Kind::await_products};
  const auto flush = [&] {
    if (await.symbols.empty()) return;
    const Span where = out.back().where;
    out.emplace_back(std::exchange(await, {Sync::Kind::await_products}), where);
    append(out, std::exchange(releases, {}));
  };
  for (Stmt& stmt : block) {
    const auto* product = stmt.as<Product>();
    const auto* sync = stmt.as<Sync>();
    if (product != nullptr && product->instruction->is_asynchronous()) {
      // A second product on the same registers would have to fence them first.
      for (const Symbol& busy : std::vector(await.symbols)) {
        if (busy == product->sum || mentions(product->a, busy)) flush();
      }
      await.symbols.push_back(product->sum);
      if (product->a->op == Op::ref) await.symbols.push_back(product->a->symbol());
    } else if (sync != nullptr && sync->kind == Sync::Kind::release && !await.symbols.empty()) {
      releases.push_back(std::move(stmt));
      continue;
    } else if (!stmt.as<Array>() && (sync == nullptr || sync->kind != Sync::Kind::acquire)) {
      flush();
    }
    out.push_back(std::move(stmt));
  }
  flush();
  block = std::move(out);
}

}  // namespace

void overlap_products(Kernel& kernel, const Context&) {
  each_launch(kernel, [](Launch& launch) { each_block(launch.body, await_products); });
}

}  // namespace tilec
