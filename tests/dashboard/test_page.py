"""Chromium drives every tab, against the real process and real Hermes."""

import json
import re

from playwright.async_api import expect

from tests.crew import Repo, hire
from tests.dashboard.scene import (
    DESKTOP,
    PHONE,
    TABS,
    axe_findings,
    furnish,
    go_public,
    go_to,
    listening,
    new_page,
    open_link,
    open_mini_app,
    press,
    settled,
)
from tests.pool.rig import routing_model
from tests.standins.portal import CODE, nous_portal

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


async def says(page, text):
    sheet = page.get_by_role("dialog")
    await expect(sheet).to_contain_text(text)
    return sheet


async def test_every_tab_fits_and_is_accessible(world, browser):
    await furnish(world)
    await world.start()
    for device, scheme in ((PHONE, "dark"), (DESKTOP, "light")):
        page = await open_link(world, browser, color_scheme=scheme, **device)
        await expect(card(page, "What runs out next")).to_contain_text("380 of 450 calls today")
        await expect(card(page, "What runs out next")).to_contain_text("Resets in 2h")
        await expect(card(page, "Next crons")).to_contain_text("morning digest")
        await expect(card(page, "Usage")).to_contain_text("coder CLI")
        for tab in TABS:
            await go_to(page, tab)
            width = await page.evaluate("document.documentElement.scrollWidth")
            assert width == device["viewport"]["width"], tab
            assert await axe_findings(page) == [], tab
        assert page.errors == []
        await page.context.close()


async def test_a_rescue_by_thumb_in_telegram(world, provider, telegram, browser):
    await furnish(world)
    public, before = go_public(world), world.config_path.read_bytes()
    await world.start_gateway()
    await world.start(telegram)
    await listening(public)
    page = await open_mini_app(browser, public, telegram.init_data())
    await expect(page.get_by_role("heading", name="Hermes is running")).to_be_visible()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(15, 15, 15)")
    await expect(page.locator("nav")).to_have_css("padding-bottom", "30px")

    provider.set("alpha", "quota")
    assert "from beta" in await world.ask_gateway()
    await expect(card(page, "Open incidents")).to_contain_text("alpha")
    await expect(page.locator(".hero")).to_contain_text("Out of quota, back in")
    await expect(card(page, "What runs out next").locator("li").first).to_contain_text("alpha0%")
    assert await axe_findings(page) == []
    await press(page, "Use beta")
    await says(page, "Switched to beta")
    assert await world.ask_gateway() == "reply from beta model beta-large"
    assert {"ready", "haptic success"} <= set(await page.evaluate("told"))
    await page.evaluate("Telegram.WebApp.BackButton.press()")
    await expect(page.get_by_role("dialog")).to_be_hidden()

    await go_to(page, "Brains")
    await press(page, "Undo change 1")
    await press(await says(page, "Undone"), "Close")
    assert world.config_path.read_bytes() == before
    await press(card(page, "Primary"), "End the cooldown of alpha")
    await expect(page.locator("#toast")).to_contain_text("no longer resting")
    await go_to(page, "Backends")
    await page.get_by_role("button", name="beta").click()
    await says(page, "Keys never cross the public address")
    assert not await page.locator("[type=password]").count()
    assert page.errors == []

    await world.stop(kill=True)
    await expect(page.locator(".pill")).to_have_text("Stale")
    await says(page, "may be out of date")
    await page.evaluate("location.hash = 'jobs'")  # a tab that it has not shown yet
    await expect(card(page, "New job")).to_be_visible()
    await world.start(telegram)
    await expect(page.locator(".pill")).to_have_text("Live")


async def test_brains_and_routing(world, browser):
    def chain():
        return [each["model"] for each in world.config()["fallback_providers"]]

    await furnish(world)
    await hire(world, "untested", verified=False)
    world.env["HERMESCTL_POOL_ROUTER_MODEL"] = str(routing_model())
    await world.start()
    page = await open_link(world, browser, **DESKTOP)
    await go_to(page, "Brains")
    await press(page, "Add a fallback")
    await page.get_by_label("Brain", exact=False).select_option("gamma")
    await page.get_by_label("Model (optional)").fill(MARKUP)
    await page.keyboard.press("Enter")
    move = page.get_by_role("button", name="Move gamma up")
    await move.press("Enter")
    await expect(card(page, "Fallback chain").locator("li").first).to_contain_text(MARKUP)
    await expect(move).to_be_focused()
    assert chain() == [MARKUP, "beta-large"] and not await page.locator("img, b").count()
    await expect(page.locator("#toast")).to_contain_text("Moved gamma")
    await press(page.locator("#toast"), "Undo")
    await press(await says(page, "Undone"), "Close")
    assert chain() == ["beta-large", MARKUP]
    await press(page, "Remove gamma")
    await expect(card(page, "Fallback chain").locator("li")).to_have_count(1)
    await press(page, "Build a free-first chain")
    await press(page, "Apply this chain")
    await press(await says(page, "gateway is stopped"), "Close")
    assert sorted(chain()) == ["beta-large", "gamma-mini"]
    await press(page, "Move pool member alpha down")
    await expect(card(page, "Pool").locator("li").nth(1)).to_contain_text("alpha")

    await go_to(page, "Routing")
    await page.get_by_role("button", name="Coding").click()
    await press(page, "Make scribe primary")
    await press(page, "Route to gamma")
    sheet = await says(page, "gamma-mini")
    await expect(sheet).not_to_contain_text("untested")
    assert await axe_findings(page) == []
    routes = (await world.shell("routes")).data["routes"]
    assert routes == {"coding": ["worker:scribe", "worker:coder"]}
    await press(sheet, "Use the pool")
    await press(await says(page, "Switched to"), "Close")
    assert (await world.hermes("-z", "hello"))[0] == 0
    first = (await world.shell("pool")).data["members"][0]["name"]
    await expect(card(page, "Recent decisions").locator("li").first).to_contain_text(first)
    await page.get_by_label("A message").fill("```python\nprint(1)\n``` fix this function")
    await press(page, "See where it goes")
    await expect(page.locator(".outcome")).to_contain_text("coding → gamma")
    await go_to(page, "Overview")
    await expect(page.locator(".hero")).to_contain_text(re.compile(r"pool\w+ answered"))
    await go_to(page, "Brains")
    await expect(card(page, "Accounts").locator("li")).to_have_count(3)  # not the pool's own key
    assert page.errors == []


async def test_backends_from_install_to_the_fleet(world, browser):
    (world.folder / "payload").write_text("#!/bin/sh\necho tool 2.0\n")
    script = (
        "echo fetch''ing; until [ -e ~/go ]; do sleep 0.05; done; "
        "mkdir -p ~/.local/bin; install ~/payload ~/.local/bin/widget"
    )
    entry = {"id": "widget", "name": "Widget", "bin": "widget", "run": {}}
    entry["auth_command"] = "widget login"
    world.own_home.mkdir()
    catalog = [entry | {"install": {"script": script}, "auth": {"file": "~/token"}}]
    (world.own_home / "catalog.json").write_text(json.dumps(catalog))
    await world.start()
    page = await open_link(world, browser, **PHONE)
    await expect(page.locator(".hero")).to_contain_text("FallbacksNot tested")
    await go_to(page, "Backends")
    await page.get_by_label("Search backends").fill("openai-codex")
    await expect(page.locator(".tiles")).to_contain_text("Needs a sign-in")
    await page.get_by_label("Search backends").fill("Widg")
    await page.get_by_role("button", name="widget").click()
    sheet = page.get_by_role("dialog")
    await press(sheet, "Install")
    await press(await says(page, "This will run"), "Install")
    await expect(sheet.get_by_role("log")).to_contain_text("fetching")
    (world.folder / "go").touch()
    await says(page, "Installed Widget")
    (world.folder / "token").write_text("secret")
    await press(sheet, "Check sign-in")
    await press(await says(page, "2.0: signed in"), "Test widget")
    await press(await says(page, "widget: answered"), "Close")
    assert [b["name"] for b in (await world.shell("backends")).data["backends"]] == ["widget"]

    await page.get_by_label("Search backends").fill("beta")
    await page.get_by_role("button", name="beta").click()
    await page.get_by_label("Daily").click()
    await page.keyboard.type("2k")
    await press(sheet, "Save caps")
    await press(await says(page, "Caps of beta"), "Back")
    await says(page, "0 of 2,000 today")
    await page.get_by_label("New key").fill("fresh-key-for-beta-0002")
    await page.get_by_label("Label").fill("spare")
    await press(sheet, "Add key")
    await press(await says(page, "Added spare to beta"), "Back")
    assert await axe_findings(page) == []
    assert "fresh-key" not in await page.content()
    await press(sheet, "Remove spare from beta")
    await press(await says(page, "You will need the key"), "Remove")
    await press(await says(page, "Removed spare"), "Close")

    world.config_path.write_text("broken: [")
    await expect(page.locator(".problem")).to_contain_text("Your providers are left out")
    await go_to(page, "Brains")
    await press(page, "Run the doctor")
    await says(page, "does not parse")
    assert page.errors == []


async def test_jobs(world, browser):
    script = f"step('Bash', command={MARKUP!r}); gate(); write('new.py', {MARKUP!r})"
    script += "; write('app.py', '++ looks like a header')"
    worker, repo = await hire(world, "coder", script), Repo(world)
    await world.ctl("project", "add", "shop")
    await world.start()
    page = await open_link(world, browser, **PHONE)
    await go_to(page, "Jobs")
    await expect(card(page, "Recent jobs")).to_contain_text("No jobs yet")
    sheet = page.get_by_role("dialog")

    async def start(task):
        await page.get_by_label("Task").fill(task)
        await page.get_by_label("Project").select_option(label="shop")
        await press(page, "Start job")
        await expect(sheet.get_by_role("log")).to_contain_text(MARKUP)

    await start("never mind")
    await press(sheet, "Cancel job")
    await press(await says(page, "Job 1 is cancelled"), "Close")
    await start(MARKUP)
    worker.open_gate()
    await expect(sheet.locator(".diff .added")).to_have_text(
        ["+++ looks like a header", f"+{MARKUP}"]
    )
    await expect(sheet.locator(".diff .file")).to_have_text(["app.py", "new.py"])
    await expect(sheet.get_by_role("button", name="Apply")).to_be_in_viewport()
    assert await axe_findings(page) == [] and not await page.locator("img, b").count()
    await press(sheet, "Apply")
    await press(await says(page, "Applied job 2"), "Back")
    await expect(sheet.get_by_role("button", name="Apply")).to_have_count(0)
    assert (repo.path / "new.py").read_text() == MARKUP
    assert page.errors == []

    await page.reload()
    await settled(page)
    await expect(card(page, "Recent jobs")).to_contain_text(MARKUP)
    stranger = await new_page(browser)
    await stranger.goto(page.url)
    await expect(stranger.locator("main")).to_contain_text("/cli-dashboard")
    await stranger.goto((await world.shell("dashboard")).data["url"])  # pasted into the same tab
    await expect(stranger.locator("h1")).to_have_text("Overview")


async def test_a_sign_in_shows_its_code_while_real_hermes_waits(world, browser):
    async with nous_portal(world) as portal:
        await world.start()
        page = await open_link(world, browser, **PHONE)
        await go_to(page, "Backends")
        await page.get_by_label("Search backends").fill("nous")
        await page.get_by_role("button", name="nous").click()
        await press(await says(page, "Needs a sign-in"), "Sign in")
        await expect(await says(page, CODE)).to_contain_text(portal.link)
        portal.is_approved = True
        await press(await says(page, "Signed in to nous"), "Back")
        await says(page, "signed in")
    assert page.errors == []
