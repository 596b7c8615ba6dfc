// Writes a pytest session's report, and an audit's workload.

#include "conformance/search/workload.hpp"
#include "conformance/session/session.hpp"
#include "python/engine/caller.hpp"

namespace gradgate::python {

struct FileTask {
  std::string out;
  std::vector<std::string> items;   // The folders of results, or the calls.
  std::vector<std::string> labels;  // One for each folder.
};

}  // namespace gradgate::python

namespace gradgate::wire {

GRADGATE_MESSAGE(python::FileTask, it.out, it.items, it.labels)

}  // namespace gradgate::wire

namespace gradgate::python {
namespace {

// The result is the number of items that were written.
FileTask file_task_of(Caller& caller, wire::Schema schema) {
  caller.tell(schema.add<FileTask>("task").add<std::size_t>("result").text());
  return caller.receive<FileTask>();
}

}  // namespace

void serve_report(Caller& caller, wire::Schema schema) {
  const FileTask task = file_task_of(caller, std::move(schema));
  SessionOptions options;
  options.out = task.out;
  const Report report = Session(built_in_catalogue(), options)
                            .collect(task.labels, {task.items.begin(), task.items.end()});
  if (!report.write_error.empty()) throw InputError(report.write_error);
  caller.tell(Request::result, task.items.size());
}

void serve_workload(Caller& caller, wire::Schema schema) {
  const FileTask task = file_task_of(caller, std::move(schema));
  caller.tell(Request::result, write_workload(built_in_catalogue(), task.items, task.out));
}

}  // namespace gradgate::python
