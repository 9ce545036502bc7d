# Makes minitest, test-unit and RSpec report every test. Runs at the start of the project's Ruby.
# It requires nothing, since a library loaded here could clash with the version that Bundler picks.
module RalphResults
  PATH = File.expand_path("../results", __dir__)
  PID = Process.pid
  MAX_DETAIL = 4000
  SHORT_MESSAGE = 160
  @tests = []

  class << self
    def start
      @started = true
      ENV["RALPH_INSIDE_RUNNER"] = "1"
    end

    # `order` keeps tests of one name in the same order, however the runner shuffles them.
    def record(file, names, status, detail = "", order = "")
      name = [file && File.expand_path(file), *names].compact.join("::")
      @tests << [name, order, status, detail]
    end

    def detail(message, backtrace)
      frames = Array(backtrace).grep_v(%r{/gems/|/lib/ruby/|<internal:|ralph_results}).first(10)
      message = utf8(message.to_s).strip[0, MAX_DETAIL]
      # What was expected and what came are on separate lines.
      message = message.split.join(" ") if message.size < SHORT_MESSAGE
      [message, *frames].map { |text| utf8(text) }.join("\n")
    end

    def error_detail(error)
      detail("#{error.class}: #{utf8(error.message).strip}", error.backtrace)
    end

    def finish(error)
      return unless Process.pid == PID

      record_load_error(error) unless @started
      return unless @started || @tests.any?

      entries = [["ruby"], *@tests.sort.map { |name, _, status, text| [name, status, text] }]
      lines = entries.map { |entry| "[#{entry.map { |text| json(text) }.join(",")}]\n" }
      File.open(PATH, "ab") { |file| file.syswrite(lines.join) }
    end

    private

    def record_load_error(error)
      return unless error.is_a?(ScriptError) || error.is_a?(StandardError)

      # The outermost test file was being loaded. One with a syntax error is named only in the message.
      files = [*Array(error.backtrace).reverse, error.message].map { |line| utf8(line)[/\A[^:\n]+/].to_s }
      file = files.find { |name| File.basename(name).match?(/\A(test_.*|.*_(test|spec))\.rb\z/) }
      record(file, [], "failed", error_detail(error)) if file
    end

    def utf8(text)
      text.dup.force_encoding("UTF-8").scrub
    end

    def json(text)
      %("#{utf8(text).gsub(/["\\\x00-\x1f]/) { |character| format("\\u%04x", character.ord) }}")
    end
  end

  module MinitestReporter
    def start
      @ralph_outermost = !ENV["RALPH_INSIDE_RUNNER"]
      RalphResults.start
      super
    end

    def record(result)
      ralph_record(result) if @ralph_outermost && result.respond_to?(:klass)
      super
    end

    def ralph_record(result)
      failure = result.failure
      status = result.skipped? ? "skipped" : failure ? "failed" : "passed"
      detail = status == "failed" ? RalphResults.error_detail(failure.error) : ""
      # A spec's number changes when another is put before it.
      name = result.name.to_s.sub(/\Atest_\d{4}_/, "")
      RalphResults.record(result.source_location.first, [result.klass, name], status, detail, result.name.to_s)
    end
  end

  module TestUnitCase
    def run(result, *)
      return super if Thread.current[:ralph_in_test]

      RalphResults.start
      known = result.faults.size
      begin
        Thread.current[:ralph_in_test] = true
        super
      ensure
        Thread.current[:ralph_in_test] = false
        ralph_record(result.faults.drop(known).select { |fault| fault.test_name == name })
      end
    end
    ruby2_keywords(:run) if respond_to?(:ruby2_keywords, true)

    def ralph_record(faults)
      failure = faults.find { |fault| %w[Failure Error].include?(fault.label) }
      skipped = faults.any? { |fault| %w[Omission Pending].include?(fault.label) }
      status = failure ? "failed" : skipped ? "skipped" : "passed"
      detail = failure ? RalphResults.detail(failure.message, failure.location) : ""
      file, = self.class.instance_method(method_name).source_location
      RalphResults.record(file, [self.class.name, local_name], status, detail)
    end
  end

  module RSpecReporter
    def start(*)
      RalphResults.start
      super
    end

    def example_finished(example)
      result = example.execution_result
      status = result.status == :pending ? "skipped" : result.status.to_s
      detail = status == "failed" ? RalphResults.error_detail(result.exception) : ""
      file = example.metadata[:rerun_file_path]
      RalphResults.record(file, [example.full_description.strip], status, detail, example.id)
      super
    end

    def notify_non_example_exception(error, context)
      file = context[/while loading (.+\.rb)/, 1]
      RalphResults.record(file, [], "failed", RalphResults.error_detail(error)) if file
      super
    end

    def fail_fast_limit_met?
      false
    end
  end

  EXTENSIONS = {
    "Minitest::CompositeReporter" => MinitestReporter,
    "Test::Unit::TestCase" => TestUnitCase,
    "RSpec::Core::Reporter" => RSpecReporter
  }.freeze

  # What a test starts is that test's own business.
  unless ENV["RALPH_INSIDE_RUNNER"] || ENV["PYTEST_CURRENT_TEST"]
    name_of = Module.instance_method(:name)
    TracePoint.trace(:end) do |point|
      extension = EXTENSIONS[name_of.bind(point.self).call]
      # Other libraries define a class of this name too.
      next if extension == TestUnitCase && !point.self.method_defined?(:local_name)

      point.self.prepend(extension) if extension
    end
    at_exit { finish($!) }
  end
end
