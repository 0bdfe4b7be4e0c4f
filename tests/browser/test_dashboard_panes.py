from playwright.sync_api import expect

import opencli_nb as oc
from opencli_nb.agent.discovery import find_claude
from opencli_nb.config.settings import load_settings, settings_path
from opencli_nb.duty.starter import install_starter
from opencli_nb.saved import duties
from opencli_nb.saved.departments import load_department
from opencli_nb.testing import Reply, demo_jobs, tool_use
from tests.dashboards import DashboardPage
from tests.histories import talk
from tests.waiting import until


def test_settings(lab, tmp_path):
    (reports := tmp_path / "reports").mkdir()
    talk("Long ago", days_old=45)
    board = DashboardPage(lab)
    field = board.root.get_by_label
    board.button("Settings").click()
    expect(board.root).to_contain_text(find_claude().version)
    board.button("Search again").click()
    expect(board.root).to_contain_text(str(find_claude().path))
    field("Folder for new chats").fill("/no/such/place")
    lab.page.keyboard.press("Enter")
    expect(board.root.get_by_role("alert")).to_contain_text("is not a folder")
    field("Folder for new chats").fill(str(reports))
    field("Days to list").fill("60")
    lab.page.keyboard.press("Enter")
    field("Default mode").select_option("read")
    expect(board.group("Resting")).to_contain_text("1")
    until(lambda: load_settings().mode == "read")
    board.button("New chat").click()
    expect(board.chat.get_by_label("Message")).to_be_focused()
    assert lab.execute("print(dashboard.selected.folder, dashboard.selected.mode)") == (
        f"{reports} read"
    )

    settings_path().write_text('dashboard_days = 60\nmode = "yolo"\n')
    expect(board.root.locator(".ocd-problems").get_by_role("alert")).to_contain_text("`mode` must")
    expect(board.group("Resting")).to_contain_text("1")
    board.start("Not lost")
    expect(board.toast).to_contain_text("`mode` must")
    expect(field("Start a task")).to_have_value("Not lost")
    settings_path().write_text("")
    expect(board.root.locator(".ocd-problems")).to_be_empty()


def test_a_department_and_a_duty_are_made_run_and_removed(lab, model):
    talk("Elsewhere")
    board = DashboardPage(lab)
    field = board.root.get_by_label
    board.button("Departments and duties").click()
    board.button("New department").click()
    field("Name", exact=True).fill("../Ops")
    field("Standing instructions").fill("Sign with OPS-STAMP.")
    board.button("Save").click()
    expect(board.root.get_by_role("alert")).to_contain_text("cannot name a department")
    field("Name", exact=True).fill("Ops")
    board.button("Save").click()
    board.view("Department")
    expect(board.groups).to_have_text(["Ops", "No department"])
    assert load_department("Ops").instructions == "Sign with OPS-STAMP."

    board.button("New duty").click()
    field("Name", exact=True).fill("rounds")
    field("Task", exact=True).fill("Look around.")
    field("Schedule").fill("every day at 9 Europe/Dublin")
    board.button("Save").click()
    duty = board.root.get_by_role("group", name="rounds")
    expect(duty).to_contain_text("At 09:00 every day (Europe/Dublin)")
    board.button("Pause").click()
    expect(duty).to_contain_text("Paused")
    model.add(Reply(status=400, message="No such luck", times=99))
    board.button("Run now").click()
    expect(duty.locator(".ocd-run")).to_contain_text("failed")
    expect(board.root.locator(".ocd-flagged")).to_have_count(1)
    board.button("Actions for rounds").click()
    board.root.get_by_role("menuitem", name="Remove").click()
    board.button("Remove").click()
    expect(duty).to_have_count(0)
    assert oc.duties().empty

    board.group("Ops").hover()
    board.button("New chat here").click()
    expect(board.chat).to_be_visible()
    assert lab.execute("print(dashboard._view.chat.state.header.department)") == "Ops"


def test_a_question_of_a_duty_waits_for_you(lab, model):
    model.respond = demo_jobs.respond
    install_starter()
    board = DashboardPage(lab)
    board.button("Departments and duties").click()
    board.button("Run now").click()
    board.expect_status("check-invoices asks: 1850.00", "Has a question")
    board.button("Close this pane").click()
    board.row("asks").click()
    expect(board.root.get_by_label("Your answer")).to_be_focused()
    lab.page.keyboard.type("It is the")
    oc.Department("Another").save()  # which redraws the pane
    expect(board.root).to_contain_text("Another")
    lab.page.keyboard.type(" rent.")
    board.button("Answer for the next run").click()
    expect(board.toast).to_contain_text("check-invoices has your answer")
    expect(board.root.locator(".ocd-answered")).to_contain_text("It is the rent.")
    board.button("Run now").click()
    expect(board.root.locator(".ocd-run")).to_contain_text("done")
    expect(board.root.locator(".ocd-answered")).to_have_count(0)
    expect(board.row("asks")).to_have_count(0)
    assert any("It is the rent." in request.newest_turn for request in model.requests)

    board.button("Earlier runs").click()
    board.root.locator(".ocd-run").filter(has_text="escalated").click()
    expect(board.chat).to_contain_text("I will compare the two files.")
    board.button("Brief").click()
    expect(board.root.get_by_role("region", name="Brief")).to_contain_text("check-invoices")


def test_tidying_is_previewed_applied_in_part_and_undone(lab, model):
    talk("um so the thing")
    talk("er the other", days_old=1)
    renamed = [{"number": n, "new_title": f"Clear title {n}"} for n in (1, 2)]
    groups = [{"name": "Pricing", "conversations": renamed}]
    model.add(Reply(tool_use("StructuredOutput", groups=groups)))
    board = DashboardPage(lab)
    board.group("Resting").click()
    board.button("Tidy").click()
    board.button("Propose").click()
    board.root.get_by_label("Clear title 2").uncheck()
    expect(board.rows).to_have_text(["um so the thing", "er the other"])
    board.button("Apply").click()
    expect(board.groups).to_have_text(["Pricing", "No topic"])
    expect(board.rows).to_have_text(["Clear title 1", "er the other"])
    board.start("Something new")  # has no topic, and must not be lost below those that have
    expect(board.groups).to_have_text(["No topic", "Pricing"])
    board.button("Tidy").click()
    board.button("Undo the last tidying").click()
    expect(board.rows).to_have_text(["Something new", "um so the thing", "er the other"])


def test_a_duty_with_only_a_folder_is_made_and_edited(lab, folder):
    (work := folder / "work").mkdir()
    board = DashboardPage(lab)
    field = board.root.get_by_label
    board.button("Departments and duties").click()
    board.button("New duty in a folder").click()
    field("Name", exact=True).fill("prices")
    field("Task", exact=True).fill("Fetch the prices.")
    field("Folder", exact=True).fill(str(work))
    field("Schedule").fill("daily")
    field("Hosts it may reach").fill("api.example.com, *.example.org")
    field("Connectors it may use").fill("mail")
    board.button("Save").click()
    expect(board.root.get_by_role("alert")).to_contain_text("No connector is called 'mail'")
    field("Connectors it may use").fill("")
    board.button("Save").click()
    duty = board.root.get_by_role("group", name="prices")
    expect(duty).to_contain_text(f"{work}Reaches api.example.com, *.example.org")

    with duties.try_run_lock("prices"):
        board.button("Run now").click()
        expect(board.toast).to_contain_text("running already")
    board.button("Actions for prices").click()
    board.root.get_by_role("menuitem", name="Edit").click()
    expect(field("Hosts it may reach")).to_have_value("api.example.com, *.example.org")
    field("Hosts it may reach").fill("")
    board.button("Save").scroll_into_view_if_needed()
    pane = board.root.locator(".ocd-pane-body").bounding_box()
    assert pane["y"] + pane["height"] <= board.toast.bounding_box()["y"]  # it covers no button
    board.button("Save").click()
    expect(duty).to_be_visible()
    assert (oc.load_duty("prices").folder, oc.load_duty("prices").hosts) == (str(work), ())


def test_the_form_keeps_a_ceiling_as_it_is(lab, folder):
    oc.Duty("prices", "Fetch them.", folder=folder, schedule="yearly", ceiling=0.996).save()
    board = DashboardPage(lab)
    board.button("Departments and duties").click()
    board.button("Actions for prices").click()
    board.root.get_by_role("menuitem", name="Edit").click()
    expect(board.root.locator("option:checked", has_text="Until 99.6 % is used")).to_have_count(1)
    board.button("Save").click()
    expect(board.root.get_by_role("group", name="prices")).to_be_visible()
    assert oc.load_duty("prices").ceiling == 0.996


def test_the_focus_and_a_menu_stay_while_duties_change(lab, folder):
    for name in ("first", "second"):
        oc.Duty(name, "Look around.", folder=folder, schedule="yearly").save()
    board = DashboardPage(lab)
    board.button("Departments and duties").click()
    first = board.root.get_by_role("group", name="first")
    second = board.root.get_by_role("group", name="second")
    second.get_by_role("button", name="Pause").press("Enter")
    expect(board.button("Resume")).to_be_focused()
    oc.Duty("added", "Look around.", folder=folder, schedule="yearly").save()
    expect(board.root.get_by_role("group", name="added")).to_be_visible()
    expect(board.button("Resume")).to_be_focused()

    board.button("Actions for second").press("Enter")
    oc.Duty("first").pause()
    talk("A sign that the page has heard")
    expect(board.group("Resting")).to_be_visible()
    expect(board.root.get_by_role("menuitem", name="Edit")).to_be_focused()
    lab.page.keyboard.press("Enter")
    board.button("Cancel").press("Enter")
    expect(first).to_contain_text("Paused")
    expect(board.button("Actions for second")).to_be_focused()
