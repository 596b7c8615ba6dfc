"""Drives the HTML report in headless Chromium. Usage: page_test.py PROGRAM [unittest arguments]"""

import hashlib
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import unittest
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

import browser
from large_results import full_accuracy, large_results, with_groups

SKIPPED = 77
PROGRAM = sys.argv.pop(1)
OLDEST_RESULTS = Path(__file__).parent / "data" / "results_format_1.json"
MARKUP = "</script></template>--><img src=x onerror=\"alert('&amp;')\">]]>{0}"
CHOSEN = "#group h3"


def oldest():
    return json.loads(OLDEST_RESULTS.read_text())


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory()
        cls.addClassCleanup(scratch.cleanup)
        cls.folder = Path(scratch.name)
        cls.real = cls.folder / "real"
        options = (
            "--backend cpu --backend zoo:channel_tail_skipped --op softmax "
            "--op fused_batch_norm_grad --op relu --dtype f32 --dtype f16 --level quick --cases 40"
        )
        cls.gradgate("run", *options.split(), "--jobs", "1", "--out", cls.real)
        cls.results = json.loads((cls.real / "results.json").read_text())
        cls.tab = browser.Browser()
        cls.addClassCleanup(cls.tab.close)

    @staticmethod
    def gradgate(*arguments):
        done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1, 3):
            raise RuntimeError(done.stderr)

    def open_real(self, **how):
        self.tab.open(self.real / "report.html", **how)

    def open_results(self, results, **how):
        out = self.folder / self.id()
        source = self.folder / "given.json"
        source.write_text(json.dumps(results))
        self.gradgate("report", source, "--out", out)
        self.tab.open(out / "report.html", **how)
        return out

    def select(self, name, text):
        self.tab.value(
            f"{{ const list = document.getElementById('{name}');"
            f"list.selectedIndex = [...list.options].findIndex((one) => one.text === '{text}');"
            "list.dispatchEvent(new Event('input', {bubbles: true})) }"
        )

    def signs(self, selector):
        return [text[0] for text in self.tab.texts("#matrix " + selector)]

    def tearDown(self):
        self.tab.value("0")  # Collects what has been reported meanwhile.
        for method in (
            "Log.entryAdded",
            "Runtime.consoleAPICalled",
            "Runtime.exceptionThrown",
            "Page.javascriptDialogOpening",
        ):
            self.assertEqual(self.tab.reported(method), [])
        self.assertEqual(len(self.tab.reported("Network.requestWillBeSent")), 1)

    def test_the_first_screen_has_the_verdict_the_gaps_and_the_matrix(self):
        self.open_real()
        self.assertEqual(self.tab.texts("h1"), ["does not conform"])
        self.assertIn("Of 3 ops checked, 1 fails.", self.tab.texts(".lead")[0])
        self.assertEqual(self.tab.texts(".grave"), self.results["unchecked"])
        self.assertIn("declined relu", self.results["unchecked"][1])
        self.assertEqual(self.tab.texts("#matrix tbody th")[0], "fused_batch_norm_grad")
        self.assertEqual(self.signs("tbody tr:first-child td"), list("✓✓✕✕"))
        self.assertLess(self.tab.value("byId('matrix').getBoundingClientRect().bottom"), 768)
        about = self.tab.texts("#about")[0]
        for fact in ("seed 1", self.results["machines"][0]["processor"], "Declares"):
            self.assertIn(fact, about)

    def test_it_says_when_it_ran_and_what_was_tested(self):
        self.open_real()
        started = datetime.strptime(self.tab.texts("header time")[0], "%Y-%m-%dT%H:%M:%S%z")
        self.assertLess(abs(started.timestamp() - time.time()), 3600)
        plugin = Path(PROGRAM).parents[1] / "lib" / "gradgate" / "backends" / "cpu.so"
        about = self.tab.texts("#about")[0]
        self.assertIn(hashlib.sha1(plugin.read_bytes()).hexdigest(), about)
        self.assertIn(self.results["backends"][0]["description"], about)

    def test_a_pass_on_few_cases_looks_unlike_one_on_many(self):
        group = next(one for one in self.results["groups"] if one["op"] == "relu")
        groups = [
            group | {"op": op, "pass": count, "conclusive": count, "wanted": count}
            | dict.fromkeys(("fitted_cases", "refused", "empty", "inconclusive"), 0)
            for op, count in (("few", 2), ("many", 325))
        ]  # fmt: skip
        clean = {"findings": [], "unchecked": [], "exit_status": 0}
        self.open_results(with_groups(self.results, groups) | clean)
        self.assertEqual(self.tab.texts("h1.pass"), ["conforms"])
        self.assertEqual(self.tab.texts("#matrix td.pass small"), ["2", "325"])
        few, many = self.tab.value(
            "[...document.querySelectorAll('#matrix td.pass')]"
            ".map((cell) => getComputedStyle(cell).background)"
        )
        self.assertNotEqual(few, many)
        self.assertIn("pass, on fewer than 25 cases", self.tab.texts(".legend")[0])

    def test_ops_that_were_never_claimed_take_no_cell(self):
        self.open_real()
        self.assertIn("relu", self.results["backends"][1]["unclaimed"])
        self.assertEqual(self.tab.texts("#matrix td.unsupported"), [])

    def test_it_lists_the_shapes_layouts_and_values_that_were_covered(self):
        self.open_real()
        self.tab.click("#coverage summary")
        row = next(one for one in self.tab.texts("#coverage tbody tr") if one.startswith("relu"))
        groups = [one["reached"] for one in self.results["groups"] if one["op"] == "relu"]
        self.assertIn(f"–{max(one['extents']['A'][1] for one in groups):,}", row)
        for kind in ("layouts", "values"):
            self.assertIn(groups[0][kind]["x"][0].split(" ", 1)[1], row)

    def test_an_element_has_one_bound_under_one_name(self):
        results = oldest()
        worst = [{"index": [1], "got": 1.5, "expected": 2, "bound": 0.0625}]
        maps = [self.results["findings"][0]["maps"][0] | {"worst": worst}]
        results["findings"][0] |= {"maps": maps, "also": []}
        self.open_results(results)
        self.assertEqual(
            re.findall(r"(?:limit|bound) [\d.]+", self.tab.texts("#finding-1")[0]), ["limit 0.125"]
        )
        self.assertEqual(
            self.tab.texts("#finding-1 .worst thead th")[:4], ["index", "got", "expected", "error"]
        )

    def test_plots_show_the_figures_of_the_results_side_by_side(self):
        self.open_real()
        self.assertEqual(self.tab.texts(CHOSEN), ["fused_batch_norm_grad in f32"])
        groups = [
            group["accuracy"]
            for group in self.results["groups"]
            if (group["op"], group["dtype"]) == ("fused_batch_norm_grad", "f32")
        ]
        self.assertEqual(len(groups), 2)
        for section, key in enumerate(("error_to_bound", "ulps", "by_sum_length"), 1):
            tips = self.tab.value(
                f"[...document.querySelectorAll('.plots section:nth-child({section}) title')]"
                ".map((tip) => tip.textContent.replaceAll(',', ''))"
            )
            bins = [one for group in groups for one in group[key].items()]
            self.assertEqual(len(tips), len(bins))
            for tip, (edge, content) in zip(tips, bins):
                count = content["cases"] if key == "by_sum_length" else content
                self.assertEqual(int(tip.split()[0]), count)
                shown = tip.split("up to ")[1].split()[0] if "up to" in tip else "inf"
                self.assertEqual(f"{float(shown):.1e}", f"{float(edge):.1e}")

    def test_filters_narrow_the_matrix_and_the_findings_together(self):
        self.open_real()
        self.tab.press(*"/RELU")
        self.assertEqual(self.tab.texts("#matrix tbody th"), ["relu"])
        self.assertEqual(self.tab.texts(".finding"), [])
        self.assertEqual(self.tab.texts(CHOSEN), ["relu in f32"])
        self.tab.press("x")
        self.assertEqual(self.tab.texts("#group"), ["No op matches."])

        self.open_real()
        self.tab.press(*"/unwritten")
        self.assertEqual(self.tab.texts("#matrix tbody th"), ["fused_batch_norm_grad"])
        self.select("type", "f16")
        self.assertEqual(self.signs("tbody td"), ["✓", "✕"])
        self.assertEqual(self.tab.texts("#shown"), ["1 of 3 ops, 1 of 2 findings"])

        self.open_real()
        self.select("verdict", "Fail")
        self.assertEqual(self.tab.texts("#matrix tbody th"), ["fused_batch_norm_grad"])
        self.select("backend", "cpu")
        self.assertEqual(self.tab.texts("#matrix tbody th, .finding"), [])

    def test_a_finding_opens_with_its_case_its_map_and_a_line_to_copy(self):
        self.open_real()
        finding = self.results["findings"][0]
        self.tab.click("#finding-1 summary")
        self.assertEqual(self.tab.texts("#finding-1 pre"), [])
        self.tab.click("#finding-1 summary")
        self.assertIn("f32  1x1x1x9  normal", self.tab.texts("#finding-1 .case dd"))
        self.assertEqual(
            self.tab.value(
                "[...document.querySelectorAll('#finding-1 .map rect')]"
                ".map((cell) => +cell.classList.contains('past')).join('')"
            ),
            "".join(row for one in finding["maps"] for row in one["cells"]).replace("9", "1"),
        )
        self.tab.click("#finding-1 button")
        self.tab.click("#search")
        self.tab.call("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
        self.assertEqual(self.tab.value("byId('search').value"), finding["replay"])

    def test_the_keyboard_reaches_every_cell_and_its_finding(self):
        self.open_real()
        self.tab.value("byId('finding-2').open = false")
        self.tab.press("/", "Tab", "Tab", "Tab", "Tab", "ArrowDown")
        self.assertEqual(self.tab.texts(CHOSEN), ["softmax in f16"])
        self.tab.press("ArrowUp", "ArrowRight", "ArrowRight")
        self.assertRegex(
            self.tab.value("document.activeElement.ariaLabel"),
            r"^fused_batch_norm_grad in f16 on zoo:channel_tail_skipped: .* fail",
        )
        self.tab.press("Enter")
        self.assertEqual(self.tab.value("document.activeElement.parentNode.id"), "finding-2")
        self.assertEqual(self.tab.texts("#finding-2 pre"), [self.results["findings"][1]["replay"]])

    def test_without_scripts_it_still_gives_the_verdict_and_the_findings(self):
        self.open_real(scripts=False)
        self.assertEqual(self.tab.texts("#filter, svg"), [])
        self.assertEqual(self.tab.texts("h1"), ["does not conform"])
        self.assertEqual(self.signs("td.fail"), ["✕", "✕"])
        # The same fault in another type is closed at first.
        self.tab.value("document.getElementById('finding-2').open = true")
        self.assertEqual(self.tab.texts("pre"), [one["replay"] for one in self.results["findings"]])

    def test_it_follows_the_colour_scheme_and_fits_a_phone(self):
        for dark, paper in ((False, "rgb(255, 255, 255)"), (True, "rgb(19, 23, 28)")):
            self.open_real(width=360, dark=dark)
            self.assertEqual(
                self.tab.value("getComputedStyle(document.body).backgroundColor"), paper
            )
            self.assertEqual(self.tab.value("document.documentElement.scrollWidth"), 360)

    def test_printing_opens_every_finding_and_closes_it_again(self):
        self.open_real()
        self.tab.value(
            "findings[1].open = false; window.printed = null;"
            "addEventListener('beforeprint', () => printed = findings.map((one) => one.open))"
        )
        self.tab.call("Page.printToPDF")
        self.assertEqual(self.tab.value("printed"), [True, True])
        self.assertFalse(self.tab.value("findings[1].open"))

    def test_a_known_finding_is_neither_new_nor_green(self):
        findings = [one | {"known": "ticket 12"} for one in self.results["findings"]]
        groups = [one | {"imprecise": min(1, one["fail"])} for one in self.results["groups"][::-1]]
        changes = with_groups(self.results, groups) | {"findings": findings, "unchecked": []}
        self.open_results(changes | {"baseline": "known.txt", "exit_status": 0})
        self.assertEqual(self.tab.texts("#matrix tbody th")[0], "fused_batch_norm_grad")
        self.assertEqual(self.tab.texts("h1.imprecise"), ["no new failure, and 2 known ones"])
        self.assertEqual(self.tab.texts("#matrix .fail"), [])
        self.assertEqual(self.signs(".known"), ["✕", "✕"])
        self.assertEqual(self.tab.texts(".badge"), ["known", "known"])
        self.assertIn("ticket 12", self.tab.texts("#finding-1 dd"))
        self.assertIn("1 has findings that the baseline knows", self.tab.texts(".lead")[0])

        self.open_results(changes | {"baseline": "known.txt", "strict": True})
        self.assertEqual(self.signs(".imprecise"), ["≈", "≈"])

    def test_the_stored_results_give_the_same_page(self):
        out = self.open_results(self.results)
        self.assertEqual((out / "report.html").read_text(), (self.real / "report.html").read_text())

    def test_figures_that_could_not_be_drawn_are_refused(self):
        self.open_real()
        finding, group = self.results["findings"][0], self.results["groups"][0]
        for change, cause in (
            ({"cells": ["09", "0"]}, "equal rows"),
            ({"cells": ["0<"]}, "digits"),
            ({"columns": {"axis": 9, "step": 1}}, "an axis that its shape lacks"),
            ({"rows": {"axis": -2, "step": 1}}, "from -1 on"),
        ):
            spoilt = finding | {"maps": [finding["maps"][0] | change]}
            with self.assertRaisesRegex(RuntimeError, "given.json.*" + cause):
                self.open_results(self.results | {"findings": [spoilt]})
        for ulps, cause in (({"3": 1}, "edge of a bin"), ({"4": -1}, "whole number")):
            spoilt = group | {"accuracy": group["accuracy"] | {"ulps": ulps}}
            with self.assertRaisesRegex(RuntimeError, "given.json.*" + cause):
                self.open_results(self.results | {"groups": [spoilt, *self.results["groups"][1:]]})

    def test_the_oldest_results_give_a_whole_page(self):
        results = oldest()
        results["findings"][0]["case"] = "v1:relu:f32::x=f32/2x3@1x2+1/normal,plant=1e+30@0:seed=1"
        self.open_results(results)
        self.assertEqual(
            self.tab.texts(".case dd"),
            ["f32  2x3, strides 1x2, offset 1  normal, plant=1e+30@0", "1"],
        )
        self.assertIn("hold no figures", self.tab.texts("#group")[0])
        self.assertIn("offset_backprop[1]: got 1.5", self.tab.texts("#finding-1")[0])

    def test_a_run_of_nothing_is_not_green(self):
        self.open_results(with_groups(oldest(), []) | {"findings": [], "exit_status": 3})
        self.assertEqual(self.tab.texts("h1.imprecise"), ["not checked"])

    def test_markup_in_names_and_messages_stays_text(self):
        results = oldest() | {"machines": [self.results["machines"][0] | {"processor": "words"}]}
        results["groups"][0]["accuracy"] = full_accuracy(random.Random(1))
        other = results["groups"][0] | {"backend": "other", "fail": 0}
        results = with_groups(results, [*results["groups"], other])
        results["findings"][0]["maps"] = [
            one | {"output": "words"} for one in self.results["findings"][0]["maps"]
        ]
        out = self.open_results(
            json.loads(json.dumps(results).replace('"words"', json.dumps(MARKUP)))
        )
        self.assertEqual(self.tab.value("document.querySelectorAll('img, script').length"), 1)
        for selector in (".backends b", "#matrix thead span", "figcaption b", ".map code", "pre"):
            self.assertIn(MARKUP, self.tab.texts(selector), selector)
        self.assertEqual(self.tab.value("byId('backend').options[1].text"), MARKUP)

        suites = ElementTree.parse(out / "junit.xml").getroot()
        self.assertEqual(list(suites.iter("img")), [])
        self.assertIn(MARKUP, suites.find(".//failure").text)
        self.assertIn(MARKUP, suites.find(".//testcase").get("classname"))

    def test_timings_are_plotted_as_speed_against_accuracy(self):
        results = json.loads(OLDEST_RESULTS.with_name("bench_format_1.json").read_text())
        first = results["timings"][0]
        worse = {"backend": MARKUP, "median": 2 * first["median"], "worst_error": 1.5}
        results["timings"] = [first, first | worse]
        self.open_results(results)
        self.assertEqual(self.tab.texts(".timings li"), ["cpu", MARKUP])
        self.assertEqual(self.tab.texts(".timings td:nth-child(8)"), ["1.00", "0.50"])
        self.assertEqual(self.tab.texts(".timings td.imprecise"), ["1.5"])
        better, slower, bound = self.tab.value(
            "[...document.querySelectorAll('.timings figure > svg :is(path, .bound)')]"
            ".sort((a, b) => a.matches('.bound') - b.matches('.bound'))"
            ".map((one) => one.getBoundingClientRect().toJSON())"
        )
        self.assertLess(better["y"], slower["y"])
        self.assertLess(better["right"], bound["x"])
        self.assertLess(bound["x"], slower["right"])

    def test_a_million_cases_with_500_findings_take_under_5_megabytes(self):
        out = self.open_results(large_results(self.results))
        self.assertLess((out / "report.html").stat().st_size, 5_000_000)
        self.assertEqual(self.tab.texts("#shown"), ["125 ops, 500 findings"])
        self.assertEqual(self.tab.texts("#finding-500 svg"), [])
        self.tab.click("#finding-500 summary")
        self.assertEqual(len(self.tab.texts("#finding-500 svg")), 2)
        self.assertEqual(len(self.tab.texts("#finding-500 .worst tbody tr")), 5)


if __name__ == "__main__":
    if browser.PROGRAM is None and not os.environ.get("CI"):
        print("skipped: this test needs chromium or google-chrome")
        sys.exit(SKIPPED)
    unittest.main()
