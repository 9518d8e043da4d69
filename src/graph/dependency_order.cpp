#include "graph/dependency_order.h"

#include <functional>
#include <queue>

namespace cnnscope {

std::vector<int> dependency_order(const std::vector<std::vector<int>>& sources) {
  std::vector<size_t> waiting_for(sources.size());
  std::vector<std::vector<int>> users(sources.size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int step = 0; step < std::ssize(sources); ++step) {
    waiting_for[step] = sources[step].size();
    for (const int source : sources[step]) users[source].push_back(step);
    if (waiting_for[step] == 0) ready.push(step);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int user : users[order.back()]) {
      if (--waiting_for[user] == 0) ready.push(user);
    }
  }
  return order;
}

}  // namespace cnnscope
